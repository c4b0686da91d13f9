package drey;

import java.io.IOException;
import java.util.Locale;
import java.util.concurrent.TimeUnit;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.jobgraph.SavepointRestoreSettings;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.util.function.RunnableWithException;

/**
 * Lets a run be submitted only while the journal's newest record has it as the current run in phase "starting".
 *
 * <p>It accepts a record of any format, and every format keeps the fields that it reads. Otherwise an upgrade of drey
 * would prevent the recovery of a healthy job.
 */
final class Gate {
    /** The submit may be retried. */
    static final String BUSY = "busy";
    /** No submit of this run is in progress, and none will pass the gate. */
    static final String REJECTED = "shut";

    /** A standby reads the journal this often, unless the current run's JobManager has exited within STANDBY_ALERT_MILLIS. */
    private static final long STANDBY_POLL_MILLIS = 2_000;
    private static final long STANDBY_ALERT_MILLIS = 120_000;
    /** A standby checks at every such poll that the journal has not been moved or deleted. */
    private static final int POLLS_PER_JOURNAL_CHECK = 15;
    /** After this many failed polls in a row a standby exits, since it would appear ready and never pass the gate. */
    private static final int MAX_FAILED_POLLS = 30;

    /** Carries a result code. protocol.go parses the class name and the message, so neither may change. */
    static final class Closed extends Exception {
        Closed(String code, String detail) {
            super("drey: " + code + ": " + detail);
        }
    }

    private final LaunchRequest request;
    private long recordNumber;
    private JsonNode record;
    private long lastRecordNanos = System.nanoTime();
    private RunnableWithException preCopyListener;

    Gate(LaunchRequest request) {
        this.request = request;
        this.recordNumber = request.getField("record").asLong();
    }

    /** A run belongs to one JobManager. If another ran it, its absence from the first would not confirm its termination. */
    void checkJobManager(Configuration config) throws Closed {
        if (!config.getString("web.tmpdir", "").contains(request.getText("master"))) {
            throw new Closed(BUSY, "the request is for JobManager " + request.getText("master") + ", which is not this one");
        }
    }

    /** Returns the run once it is starting, and null while it is the next run or the standby. */
    JsonNode pollJournal() throws IOException, Closed {
        if (request.isDescribeOnly()) {
            return null;
        }
        readNewRecords();
        JsonNode current = record.path("current");
        if (isOwnRun(current) && current.path("phase").asText().equals("starting")) {
            return current;
        }
        if (isOwnRun(record.path("next")) || isStandby()) {
            return null;
        }
        throw new Closed(REJECTED, "journal record " + recordNumber + " has job " + request.getText("jobId") + " neither as next nor as starting");
    }

    /**
     * Reports whether a new JobManager may recover the run. One that is stopping may have committed a savepoint,
     * which is newer than any checkpoint that Flink would recover.
     */
    boolean isRecoveryAllowed() throws IOException {
        if (request.isBatch()) {
            return false; // The main() that would submit its later jobs is gone.
        }
        if (!Storage.exists(getRecordPath(request, recordNumber)) || request.hasReport(JobResultReporter.REPORT_FILE)) {
            return false;
        }
        readNewRecords();
        JsonNode current = record.path("current");
        return isOwnRun(current) && current.path("phase").asText().matches("starting|running") && !isStopSavepointNewest(current);
    }

    /** A stop that is recorded as failed may have committed its savepoint, or a delayed request may have repeated it. */
    private boolean isStopSavepointNewest(JsonNode run) {
        long savepointMillis = 0;
        for (JsonNode directory : run.path("stopDirs")) {
            savepointMillis = Math.max(savepointMillis, Storage.findNewestSnapshotMillis(new Path(toUri(directory.asText()))));
        }
        return savepointMillis > 0 && savepointMillis >= Storage.findNewestSnapshotMillis(getCurrentCheckpointDirectory());
    }

    private static String toUri(String path) {
        return path.startsWith("/") ? "file://" + path : path;
    }

    /** Reports whether a run that has passed its gate is stopping, has ended or has been replaced. */
    boolean isStopRecorded() throws IOException {
        readNewRecords();
        JsonNode current = record.path("current");
        return !isOwnRun(current) || current.path("phase").asText().matches("stopping|ended");
    }

    private void readNewRecords() throws IOException {
        if (record == null) {
            record = readRecord(recordNumber);
        }
        while (Storage.exists(getRecordPath(request, recordNumber + 1))) {
            record = readRecord(recordNumber + 1);
            recordNumber++;
            lastRecordNanos = System.nanoTime();
        }
    }

    boolean isStandby() {
        return isOwnRun(record.path("standby"));
    }

    /** Reports whether the run is a standby that must start no TaskManager while it waits. */
    boolean isJobManagerStandby() {
        return isStandby() && record.get("standby").path("mode").asText().equals("jobmanager");
    }

    /** Reports whether the run waits at the gate and the current run is in phase "running". */
    boolean isPredecessorRunning() throws IOException, Closed {
        return pollJournal() == null && record != null && record.path("current").path("phase").asText().equals("running");
    }

    SavepointRestoreSettings waitUntilOpen(PlanRecorder recorder) throws Exception {
        if (request.isDescribeOnly()) {
            throw new Closed(REJECTED, "the request has no journal, so the job is only described");
        }
        long timeoutMillis = request.getField("patienceMillis").asLong();
        if (pollJournal() == null && isStandby()) {
            waitAsStandby();
        }
        JsonNode run;
        while ((run = pollJournal()) == null) {
            notifyPreCopyListener();
            long idleMillis = (System.nanoTime() - lastRecordNanos) / 1_000_000;
            if (idleMillis > timeoutMillis) {
                request.writeReport("expired", "");
                throw new Closed(BUSY, "the journal had no new record for " + timeoutMillis + " ms (drey.gate-timeout)");
            }
            Thread.sleep(getPollDelayMillis(idleMillis));
        }
        request.setFirstRecord(recordNumber); // The fence need not read the records of a standby's wait.
        if (!run.has("restored")) {
            return SavepointRestoreSettings.none();
        }
        String path = toUri(run.get("restored").get("path").asText());
        if (run.has("stateEdits")) {
            String derivedPath = request.getText("reports") + "/state";
            DerivedSnapshot.write(new Path(path), new Path(derivedPath), run.get("stateEdits"), recorder);
            path = derivedPath;
        }
        // On some S3 servers Presto's plugin reports a directory as a file. Flink reports the directory in both cases.
        if (path.startsWith("s3") && Storage.exists(new Path(path, "_metadata"))) {
            path += "/_metadata";
        }
        return SavepointRestoreSettings.forPath(path, run.has("dropState") || run.has("stateEdits"));
    }

    /** waitUntilOpen calls listener once the journal records that the current run's pre-copy has ended. */
    void setPreCopyListener(RunnableWithException listener) {
        preCopyListener = listener;
    }

    private void notifyPreCopyListener() throws Exception {
        if (preCopyListener != null && record.path("next").path("preCopy").asText().equals("done")) {
            preCopyListener.run();
            preCopyListener = null;
            lastRecordNanos = System.nanoTime(); // drey has waited for the listener, and so has written no record.
        }
    }

    /** Returns the directory of the current run's checkpoints, as CheckpointsOf in layout.go does. */
    Path getCurrentCheckpointDirectory() {
        return new Path(new Path(request.getText("journal")).getParent(), "checkpoints/" + record.path("current").path("flinkJobId").asText());
    }

    private static long getPollDelayMillis(long idleMillis) {
        return idleMillis < 10_000 ? 4 : 100;
    }

    /** Returns when the gate opens. It has no timeout, and polls quickly only after a sign of the current run's termination. */
    private void waitAsStandby() throws IOException, Closed, InterruptedException {
        JobManagerWatch watch = new JobManagerWatch(getCurrentUrl());
        watch.start();
        long alertNanos = System.nanoTime() - TimeUnit.MILLISECONDS.toNanos(STANDBY_ALERT_MILLIS);
        boolean hasEnded = false;
        int failedPollCount = 0;
        try {
            for (long pollCount = 1; ; pollCount++) {
                long idleMillis = TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - alertNanos);
                boolean isIdle = idleMillis >= STANDBY_ALERT_MILLIS;
                if (watch.awaitExit(isIdle ? STANDBY_POLL_MILLIS : getPollDelayMillis(idleMillis))) {
                    alertNanos = System.nanoTime();
                }
                try {
                    if (pollJournal() != null) {
                        return;
                    }
                    if (isIdle && pollCount % POLLS_PER_JOURNAL_CHECK == 0 && !Storage.exists(getRecordPath(request, recordNumber))) {
                        throw new Closed(REJECTED, "journal record " + recordNumber + " was moved or deleted");
                    }
                    failedPollCount = 0;
                } catch (IOException e) {
                    if (++failedPollCount == MAX_FAILED_POLLS) {
                        throw e;
                    }
                    System.err.println("drey: the standby keeps waiting, but cannot read its journal: " + e);
                    Thread.sleep(STANDBY_POLL_MILLIS);
                }
                watch.setUrl(getCurrentUrl());
                if (!hasEnded && record.path("current").path("phase").asText().equals("ended")) {
                    hasEnded = true;
                    alertNanos = System.nanoTime();
                }
            }
        } finally {
            watch.stopWatching();
        }
    }

    private String getCurrentUrl() {
        return record.path("current").path("place").path("url").asText();
    }

    private boolean isOwnRun(JsonNode run) {
        return run.path("flinkJobId").asText().equals(request.getText("jobId"));
    }

    static Path getRecordPath(LaunchRequest request, long number) {
        return new Path(request.getText("journal"), String.format(Locale.ROOT, "%06d/%08d.json", number / 100, number));
    }

    private JsonNode readRecord(long number) throws IOException {
        try {
            return Storage.readJson(getRecordPath(request, number));
        } catch (IOException e) {
            throw new IOException("the cluster cannot read " + getRecordPath(request, number) + "; the state directory must be shared by the "
                    + "cluster's machines and writable by its user (" + e + ")");
        }
    }
}
