package drey;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.fs.Path;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;

/** The request for one run, with the fields of LaunchRequest in request.go, and access to the run's report files. */
final class LaunchRequest {
    static final ObjectMapper JSON = new ObjectMapper();
    /** Equals ProtocolVersion in protocol.go. */
    static final int PROTOCOL_VERSION = 1;
    private static final String CONFIG_KEY = "drey.secret.ticket";

    private final JsonNode fields;

    LaunchRequest(JsonNode fields) {
        this.fields = fields;
    }

    /** Removes the request from config, which the job can read. Outside a cluster it is read from standard input. */
    static LaunchRequest extractFrom(Configuration config) throws IOException {
        String encoded = config.getString(CONFIG_KEY, null);
        config.removeKey(CONFIG_KEY);
        InputStream in = encoded == null ? System.in : new ByteArrayInputStream(encoded.getBytes(StandardCharsets.UTF_8));
        LaunchRequest request = new LaunchRequest(JSON.readTree(Base64.getDecoder().wrap(in)));
        int version = request.getField("version").asInt();
        if (version != PROTOCOL_VERSION) {
            throw new IllegalArgumentException("the request has runner protocol version " + version + ", and the runner in " + Runner.getJarUrl()
                    + " has version " + PROTOCOL_VERSION + "; use the drey that started the cluster, or restart the cluster with this drey");
        }
        return request;
    }

    /** Reports whether the program is of that kind. */
    boolean hasKind(String expected) {
        String kind = getText("kind");
        if (!kind.matches("jar|sql|python|pipeline")) {
            throw new IllegalArgumentException("the request has program kind \"" + kind + "\", expected jar, sql, python or pipeline");
        }
        return kind.equals(expected);
    }

    boolean isSql() {
        return hasKind("sql");
    }

    /** Without a journal, the job is described and never submitted. */
    boolean isDescribeOnly() {
        return getField("journal").isMissingNode();
    }

    /** A batch run may have several jobs, and no other JobManager recovers them. */
    boolean isBatch() {
        return getField("batch").asBoolean();
    }

    boolean hasOwnCluster() {
        return getField("ownCluster").asBoolean();
    }

    JsonNode getField(String name) {
        return fields.path(name);
    }

    void setFirstRecord(long number) {
        ((ObjectNode) fields).put("record", number);
    }

    String getText(String name) {
        return getField(name).asText();
    }

    String redact(String text) {
        for (JsonNode secret : getField("secrets")) {
            text = text.replace(secret.get("value").asText(), secret.get("shown").asText());
        }
        return text;
    }

    /** Returns the fields that Gate.isRecoveryAllowed reads, as JSON. They contain no secret, and every version reads them. */
    String formatGateFields() {
        return fields.<ObjectNode>deepCopy().retain("jobId", "journal", "record", "reports", "batch").toString();
    }

    boolean hasReport(String name) throws IOException {
        return Storage.exists(new Path(getText("reports"), name));
    }

    void writeReport(String name, ObjectNode content) throws IOException {
        writeReport(name, content.put("version", PROTOCOL_VERSION).toString());
    }

    void writeReport(String name, String content) throws IOException {
        Storage.writeAtomically(new Path(getText("reports"), name), content);
    }
}
