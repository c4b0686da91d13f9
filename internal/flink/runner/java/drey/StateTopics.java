package drey;

import java.util.Collection;
import java.util.TreeSet;
import java.util.regex.Pattern;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.graph.StreamNode;

/** Reads the subscription of a KafkaSource or a FlinkKafkaConsumer. The connector is the user's, hence the reflection. */
final class StateTopics {
    private StateTopics() {}

    /** Returns a KafkaSubscription of state.go, or null if node is no Kafka source or has a custom subscriber. */
    static ObjectNode describeSubscription(StreamNode node, LaunchRequest request) throws ReflectiveOperationException {
        Object consumer = Reflect.getNestedField(node.getOperatorFactory(), "operator", "userFunction");
        Object subscriber = consumer != null
                ? Reflect.getNestedField(consumer, "topicsDescriptor") : Reflect.getNestedField(node.getOperatorFactory(), "source", "subscriber");
        if (subscriber == null || !subscriber.getClass().getName().matches("org\\.apache\\.flink\\..*\\.kafka\\..*")) {
            return null;
        }
        TreeSet<String> topics = new TreeSet<>();
        for (String field : new String[] {"topics", "fixedTopics", "subscribedPartitions"}) {
            Object elements = Reflect.getField(subscriber, field);
            if (elements instanceof Collection) {
                for (Object element : (Collection<?>) elements) {
                    topics.add((String) (element instanceof String ? element : Reflect.callMethod(element, "topic")));
                }
            }
        }
        ObjectNode subscription = LaunchRequest.JSON.createObjectNode().put("discardsOthers",
                Boolean.TRUE.equals(Reflect.getNestedField(consumer, "filterRestoredPartitionsWithCurrentTopicsDescriptor")));
        Object pattern = Reflect.getField(subscriber, "topicPattern");
        if (pattern instanceof Pattern) {
            String expression = (((Pattern) pattern).flags() & Pattern.CASE_INSENSITIVE) != 0 ? "(?i)" + pattern : pattern.toString();
            return request.redact(expression).equals(expression) ? subscription.put("pattern", expression) : null;
        }
        // Topic names are not redacted: every checkpoint contains them.
        topics.forEach(subscription.putArray("topics")::add);
        return topics.isEmpty() ? null : subscription;
    }
}
