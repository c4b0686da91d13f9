import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.FileInputStream;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.Collection;
import java.util.Map;
import java.util.StringJoiner;
import java.util.TreeMap;
import java.util.TreeSet;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.checkpoint.Checkpoints;
import org.apache.flink.runtime.checkpoint.OperatorState;
import org.apache.flink.runtime.checkpoint.OperatorSubtaskState;
import org.apache.flink.runtime.checkpoint.metadata.CheckpointMetadata;
import org.apache.flink.runtime.state.StreamStateHandle;
import org.apache.flink.runtime.state.filesystem.FileStateHandle;

/** Describes a snapshot as Flink's own loader reads it. */
public class Loader {
    /** Returns the id, the operators and the files, separated by tabs. */
    static String describeSnapshot(String dir) throws Exception {
        CheckpointMetadata metadata;
        try (DataInputStream in = new DataInputStream(new BufferedInputStream(new FileInputStream(dir + "/_metadata")))) {
            metadata = Checkpoints.loadCheckpointMetadata(in, Loader.class.getClassLoader(), dir);
        }
        TreeSet<String> operators = new TreeSet<>();
        for (OperatorState o : metadata.getOperatorStates()) {
            boolean hasState = o.getCoordinatorState() != null || o.getStates().stream().anyMatch(OperatorSubtaskState::hasState);
            operators.add(o.getOperatorID() + " " + o.getParallelism() + " " + o.getMaxParallelism() + " " + hasState + " " + o.getStateSize());
        }
        Map<String, Long> files = new TreeMap<>();
        findFiles(metadata.getOperatorStates(), files);

        StringJoiner description = new StringJoiner("\t").add(String.valueOf(metadata.getCheckpointId()));
        operators.forEach(description::add);
        files.forEach((path, size) -> description.add(path + " " + size));
        return description.toString();
    }

    /** Traverses every field by reflection, so it is independent of the parser under test. */
    private static void findFiles(Object value, Map<String, Long> files) throws Exception {
        if (value instanceof Map) {
            findFiles(((Map<?, ?>) value).values(), files);
        } else if (value instanceof Collection) {
            for (Object item : (Collection<?>) value) {
                findFiles(item, files);
            }
        } else if (value instanceof FileStateHandle) {
            FileStateHandle file = (FileStateHandle) value;
            files.merge(file.getFilePath().getPath(), file.getStateSize(), Math::max);
        } else if (value != null && value.getClass().getSimpleName().equals("SegmentFileStateHandle")) {
            Path path = (Path) value.getClass().getMethod("getFilePath").invoke(value);
            long start = (long) value.getClass().getMethod("getStartPos").invoke(value);
            files.merge(path.getPath(), start + ((StreamStateHandle) value).getStateSize(), Math::max);
        } else if (value != null) {
            for (Class<?> type = value.getClass(); type.getName().startsWith("org.apache.flink."); type = type.getSuperclass()) {
                for (Field field : type.getDeclaredFields()) {
                    if (!Modifier.isStatic(field.getModifiers())) {
                        field.setAccessible(true);
                        findFiles(field.get(value), files);
                    }
                }
            }
        }
    }
}
