package drey;

import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.time.Duration;
import java.time.ZoneId;
import java.util.Arrays;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ArrayNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.table.catalog.Column;
import org.apache.flink.table.catalog.ContextResolvedTable;
import org.apache.flink.table.expressions.Expression;
import org.apache.flink.table.expressions.FieldReferenceExpression;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.util.StringUtils;

/**
 * Converts the properties of a plan's nodes to JSON. Flink's own serializer rejects temporary tables and inline
 * functions, and writes passwords.
 */
final class PlanValues {
    /** The options that identify a table's data. The others are credentials and tuning. */
    private static final Pattern LOCATION_OPTION = Pattern.compile("connector|topics?|topic-pattern|properties\\.bootstrap\\.servers"
            + "|hosts?|hostname|port|(database|schema|table|slot)([.-]name)?|stream(\\.arn)?|queue|index|collection"
            + "|fields\\..*\\.(start|end)");
    private static final Pattern URL_CREDENTIALS = Pattern.compile("(?<=//)[^/]*@|[?;].*");
    /** Fields that hold the runtime's objects. */
    private static final List<String> SKIPPED_FIELDS = Arrays.asList("tableSource", "tableSink", "provider", "dataStream",
            "sourceAbilities", "sinkAbilities", "modelSpec", "operatorBaseClass", "aliasAttribute", "reference");

    private final LaunchRequest request;
    private final ZoneId zone;
    private final Set<Object> ancestors = Collections.newSetFromMap(new IdentityHashMap<>());

    PlanValues(LaunchRequest request, ZoneId zone) {
        this.request = request;
        this.zone = zone;
    }

    /** A text that holds a variable's value is stored redacted, with a digest by which it can still be compared. */
    String redactWithDigest(String text) {
        String redacted = request.redact(text);
        return redacted.equals(text) ? text : redacted + '\0' + computeDigest(text);
    }

    static String computeDigest(String text) {
        try {
            byte[] sum = MessageDigest.getInstance("SHA-256").digest(("drey plan " + text).getBytes(StandardCharsets.UTF_8));
            return StringUtils.byteToHexString(sum, 0, 8);
        } catch (NoSuchAlgorithmException e) {
            throw new AssertionError(e);
        }
    }

    String formatType(LogicalType type) {
        return redactWithDigest(type.asSummaryString().replaceAll(" \\*(ROW|PROC)TIME\\*", ""));
    }

    void putField(ObjectNode target, Field field, Object owner) throws ReflectiveOperationException {
        Object value = field.get(owner);
        if (value != null && !Modifier.isTransient(field.getModifiers()) && !SKIPPED_FIELDS.contains(field.getName())) {
            target.set(field.getName(), convertValue(value));
        }
    }

    private JsonNode convertValue(Object value) throws ReflectiveOperationException {
        if (value == null || value instanceof Boolean || value instanceof Number) {
            return LaunchRequest.JSON.valueToTree(value);
        }
        if (value instanceof Enum) {
            return createText(((Enum<?>) value).name());
        }
        if (value instanceof String || value instanceof Duration) {
            return createText(value.toString());
        }
        if (value instanceof LogicalType) {
            return LaunchRequest.JSON.getNodeFactory().textNode(formatType((LogicalType) value));
        }
        if (value instanceof Iterable || value.getClass().isArray()) {
            return convertSequence(value);
        }
        ObjectNode object = LaunchRequest.JSON.createObjectNode();
        if (value instanceof Map) {
            for (Map.Entry<?, ?> entry : ((Map<?, ?>) value).entrySet()) {
                object.set(request.redact(entry.getKey().toString()), convertValue(entry.getValue()));
            }
        } else if (value instanceof ContextResolvedTable) {
            putTable(object, (ContextResolvedTable) value);
        } else if (value instanceof FieldReferenceExpression) {
            object.put("input", ((FieldReferenceExpression) value).getFieldIndex());
        } else if (value instanceof Expression && Reflect.getField(value, "value") instanceof Duration) {
            object.set("literal", convertValue(Reflect.getField(value, "value")));
        } else if (value instanceof Expression) {
            object.put("literal", redactWithDigest(((Expression) value).asSummaryString()));
        } else if (value.getClass().getName().startsWith("org.apache.calcite.") || value.getClass().getSimpleName().startsWith("Rex")) {
            putCalciteValue(object, value);
        } else if (ancestors.add(value)) {
            object.put("class", value.getClass().getSimpleName());
            for (Field field : Reflect.listFlinkFields(value)) {
                putField(object, field, value);
            }
            ancestors.remove(value);
            putPartitions(object, value);
        }
        return object;
    }

    /** A filter on partition columns leaves the plan, and selects the directories that a source reads. */
    private void putPartitions(ObjectNode sourceSpec, Object value) throws IllegalAccessException {
        Object abilities = Reflect.getField(value, "sourceAbilities");
        for (Object ability : abilities == null ? Collections.emptyList() : (List<?>) abilities) {
            Object partitions = Reflect.getField(ability, "partitions");
            if (partitions != null && sourceSpec.has("contextResolvedTable")) {
                ((ObjectNode) sourceSpec.get("contextResolvedTable").get("location")).put("partitions", ((List<?>) partitions).stream()
                        .map(partition -> computeDigest(new TreeMap<>((Map<?, ?>) partition).toString())).sorted().collect(Collectors.joining(";")));
            }
        }
    }

    private JsonNode createText(String text) {
        return LaunchRequest.JSON.getNodeFactory().textNode(redactWithDigest(text));
    }

    private ArrayNode convertSequence(Object sequence) throws ReflectiveOperationException {
        ArrayNode items = LaunchRequest.JSON.createArrayNode();
        if (sequence instanceof Iterable) {
            for (Object item : (Iterable<?>) sequence) {
                items.add(convertValue(item));
            }
        } else {
            for (int i = 0; i < Array.getLength(sequence); i++) {
                items.add(convertValue(Array.get(sequence, i)));
            }
        }
        return items;
    }

    private void putTable(ObjectNode target, ContextResolvedTable table) {
        // An anonymous table is numbered across all the jobs of a JVM.
        String name = table.getIdentifier().getObjectName().replaceAll("^\\*anonymous_(.*)\\$\\d+\\*$", "$1");
        target.put("name", redactWithDigest(name));
        ArrayNode primaryKey = target.putArray("primaryKey");
        table.getResolvedSchema().getPrimaryKey().ifPresent(key -> key.getColumns().forEach(column -> primaryKey.add(redactWithDigest(column))));
        ObjectNode location = target.putObject("location");
        if (table.isAnonymous() && name.startsWith("datastream_")) {
            return; // It throws when asked for its options.
        }
        Map<String, String> options = table.getResolvedTable().getOptions();
        options.forEach((key, option) -> {
            if (key.matches("ur[li]|path")) {
                location.put(key, redactUrl(option));
            } else if (LOCATION_OPTION.matcher(key).matches() || key.equals("format") && "filesystem".equals(options.get("connector"))) {
                location.put(key, redactWithDigest(option));
            }
        });
        ObjectNode metadataKeys = target.putObject("metadataKeys");
        for (Column column : table.getResolvedSchema().getColumns()) {
            if (column instanceof Column.MetadataColumn) {
                metadataKeys.put(request.redact(column.getName()), redactWithDigest(((Column.MetadataColumn) column).getMetadataKey().orElse(column.getName())));
            }
        }
        if (!location.has("connector") && !table.isAnonymous()) {
            location.put("catalog table", redactWithDigest(table.getIdentifier().asSummaryString()));
        }
    }

    /** Redacts first, since a part of a variable's value would not be recognized. */
    private String redactUrl(String url) {
        return URL_CREDENTIALS.matcher(request.redact(url)).replaceAll("") + '\0' + computeDigest(URL_CREDENTIALS.matcher(url).replaceAll(""));
    }

    private void putCalciteValue(ObjectNode target, Object value) throws ReflectiveOperationException {
        Object operator = Reflect.callMethod(value, "getOperator");
        Object aggregation = Reflect.callMethod(value, "getAggregation");
        Object accessed = Reflect.callMethod(value, "getReferenceExpr");
        if (operator != null) {
            putCall(target, value, operator);
        } else if (aggregation != null) {
            target.put("call", getFunctionName(aggregation));
            for (String property : Arrays.asList("argList", "filterArg", "distinct", "ignoreNulls")) {
                target.set(property, convertValue(Reflect.getField(value, property)));
            }
        } else if (accessed != null && accessed.getClass().getSimpleName().equals("RexCorrelVariable")) {
            target.set("input", convertValue(Reflect.callMethod(Reflect.callMethod(value, "getField"), "getIndex")));
        } else if (accessed != null) {
            target.put("call", redactWithDigest("." + Reflect.callMethod(Reflect.callMethod(value, "getField"), "getName")));
            target.putArray("operands").add(convertValue(accessed));
        } else if (value.getClass().getSimpleName().equals("RelRecordType")) {
            target.set("fieldNames", convertValue(Reflect.callMethod(value, "getFieldNames")));
        } else if (Reflect.getField(value, "index") != null) {
            target.set("input", convertValue(Reflect.getField(value, "index")));
            target.set("pattern", convertValue(Reflect.getField(value, "alpha")));
        } else {
            target.put("literal", formatLiteral(value));
        }
    }

    private void putCall(ObjectNode target, Object call, Object operator) throws ReflectiveOperationException {
        String name = getFunctionName(operator);
        List<?> operands = (List<?>) Reflect.callMethod(call, "getOperands");
        target.put("call", name).set("operands", convertValue(operands));
        if (name.endsWith("CAST")) {
            target.put("type", redactWithDigest(Reflect.callMethod(call, "getType").toString()));
        }
        boolean dependsOnZone = name.matches("FROM_UNIXTIME|UNIX_TIMESTAMP|(CURRENT_DATE|CURRENT_TIME|LOCALTIME.*)")
                || name.matches(".*CAST|FLOOR|CEIL") && hasLocalTimeZone(call);
        for (Object operand : operands) {
            dependsOnZone |= hasLocalTimeZone(operand) && !hasLocalTimeZone(call);
        }
        if (dependsOnZone) {
            target.put("timeZone", zone.getId());
        }
    }

    private static boolean hasLocalTimeZone(Object expression) throws ReflectiveOperationException {
        return Reflect.callMethod(Reflect.callMethod(expression, "getType"), "getSqlTypeName").toString().contains("LOCAL_TIME_ZONE");
    }

    /** A user's function is identified by its class, so that it may be registered under another name. */
    private String getFunctionName(Object operator) throws ReflectiveOperationException {
        for (String getter : Arrays.asList("getDefinition", "aggregateFunction", "scalarFunction", "udtf")) {
            Object function = Reflect.callMethod(operator, getter);
            if (function != null && !function.getClass().getName().startsWith("org.apache.flink.table.")) {
                String className = function.getClass().getName();
                return request.redact(className) + '\0' + computeDigest(className + listParameters(function));
            }
        }
        return ((String) Reflect.callMethod(operator, "getName")).toUpperCase(Locale.ROOT);
    }

    /** An inline function is configured through its constructor. */
    private static Map<String, String> listParameters(Object function) throws IllegalAccessException {
        Map<String, String> parameters = new TreeMap<>();
        for (Class<?> type = function.getClass(); type != Object.class; type = type.getSuperclass()) {
            for (Field field : type.getDeclaredFields()) {
                boolean isStored = (field.getModifiers() & (Modifier.STATIC | Modifier.TRANSIENT)) == 0;
                if (isStored && !field.getName().matches("(?i).*(password|secret|token|credential|apikey).*")) {
                    field.setAccessible(true);
                    Object value = field.get(function);
                    boolean isPrimitive = value instanceof Number || value instanceof Boolean;
                    if (isPrimitive || value instanceof String || value instanceof Enum) {
                        parameters.put(field.getName(), value.toString());
                    }
                }
            }
        }
        return parameters;
    }

    /** Calcite escapes strings when it prints them, which would keep a variable's value from being redacted. */
    private String formatLiteral(Object value) throws ReflectiveOperationException {
        Object content = Reflect.getField(value, "value");
        String contentType = content == null ? "" : content.getClass().getSimpleName();
        if (contentType.equals("NlsString")) {
            return redactWithDigest("'" + Reflect.callMethod(content, "getValue") + "'");
        }
        if (contentType.equals("Sarg")) {
            return "(...)\0" + computeDigest(content.toString());
        }
        return redactWithDigest(content instanceof Number ? content.toString() : value.toString().replaceAll("@\\p{XDigit}+$", ""));
    }
}
