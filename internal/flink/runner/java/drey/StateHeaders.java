package drey;

import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.core.fs.Path;
import org.apache.flink.core.io.IOReadableWritable;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataInputViewStreamWrapper;
import org.apache.flink.runtime.checkpoint.Checkpoints;
import org.apache.flink.runtime.checkpoint.OperatorState;
import org.apache.flink.runtime.checkpoint.OperatorSubtaskState;
import org.apache.flink.runtime.state.KeyedBackendSerializationProxy;
import org.apache.flink.runtime.state.OperatorBackendSerializationProxy;
import org.apache.flink.runtime.state.OperatorStateHandle;
import org.apache.flink.runtime.state.StreamStateHandle;
import org.apache.flink.runtime.state.metainfo.StateMetaInfoSnapshot;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.util.ExceptionUtils;

/** The names and serializers of one operator's states in a snapshot. No state value is read. */
final class StateHeaders {
    /** Subtasks differ only in the states that they have registered lazily. */
    private static final int MAX_SUBTASKS = 32;
    private static final int MAX_ATTEMPTS = 10;

    /** Null if the operator has no keyed state. */
    TypeSerializerSnapshot<?> keySerializer;
    /** By name and kind. Timers are left out. */
    final Map<String, StateMetaInfoSnapshot> states = new TreeMap<>();
    /** The class that a header needs and the job lacks, by state name, or by "" for the key. */
    final Map<String, String> missingClasses = new TreeMap<>();
    /** Any other reason why a header could not be read. */
    Throwable failure;

    /** Returns the headers of operatorIds in the first snapshot at locations. */
    static Map<String, StateHeaders> readSnapshot(JsonNode locations, Set<String> operatorIds, ClassLoader loader) throws IOException {
        for (int attempt = 1; ; attempt++) {
            Path metadata = null;
            for (JsonNode location : locations) {
                if (metadata == null) {
                    Path path = new Path(location.get("path").asText());
                    metadata = SnapshotLocation.findMetadata(path.getFileSystem(), path, location.path("prefix").asText());
                }
            }
            if (metadata == null) {
                throw new FileNotFoundException("no complete snapshot was found in " + locations.path(0).path("path").asText());
            }
            try {
                Map<String, StateHeaders> headers = readMetadata(metadata, operatorIds, loader);
                if (attempt == MAX_ATTEMPTS || headers.values().stream().allMatch(header -> header.failure == null) || Storage.exists(metadata)) {
                    return headers;
                }
            } catch (IOException e) {
                if (attempt == MAX_ATTEMPTS || Storage.exists(metadata)) {
                    throw e;
                }
            }
            // Flink has replaced the checkpoint.
        }
    }

    private static Map<String, StateHeaders> readMetadata(Path metadata, Set<String> operatorIds, ClassLoader loader) throws IOException {
        Collection<OperatorState> operators;
        try (DataInputStream in = new DataInputStream(new BufferedInputStream(metadata.getFileSystem().open(metadata)))) {
            operators = Checkpoints.loadCheckpointMetadata(in, loader, metadata.toString()).getOperatorStates();
        }
        Map<String, StateHeaders> headersById = new HashMap<>();
        for (OperatorState operator : operators) {
            if (operatorIds.contains(operator.getOperatorID().toHexString())) {
                StateHeaders headers = new StateHeaders();
                headersById.put(operator.getOperatorID().toHexString(), headers);
                try {
                    headers.readOperator(operator, loader);
                } catch (Exception | LinkageError e) {
                    headers.failure = e;
                }
            }
        }
        return headersById;
    }

    private void readOperator(OperatorState operator, ClassLoader loader) throws IOException, ReflectiveOperationException {
        List<OperatorSubtaskState> subtasks = new ArrayList<>(operator.getStates());
        subtasks.removeIf(subtask -> !subtask.hasState());
        for (OperatorSubtaskState subtask : subtasks.subList(0, Math.min(subtasks.size(), MAX_SUBTASKS))) {
            for (Object handle : subtask.getManagedKeyedState()) {
                readKeyedHeader(handle, loader);
            }
            for (OperatorStateHandle handle : subtask.getManagedOperatorState()) {
                OperatorBackendSerializationProxy header = new OperatorBackendSerializationProxy(loader);
                if (!handle.getStateNameToPartitionOffsets().isEmpty() && readHeader(handle, header)) {
                    addStates(header.getOperatorStateMetaInfoSnapshots());
                    addStates(header.getBroadcastStateMetaInfoSnapshots());
                }
            }
        }
    }

    private void readKeyedHeader(Object handle, ClassLoader loader) throws IOException, ReflectiveOperationException {
        Object materialized = Reflect.callMethod(handle, "getMaterializedStateHandles");
        if (materialized != null) {
            for (Object part : (List<?>) materialized) {
                readKeyedHeader(part, loader);
            }
            return;
        }
        // RocksDB's native format has a file for the header. Every other format starts with it.
        Object file = Reflect.getField(handle, "metaStateHandle");
        KeyedBackendSerializationProxy<?> header = new KeyedBackendSerializationProxy<>(loader);
        if (readHeader((StreamStateHandle) (file != null ? file : handle), header)) {
            keySerializer = header.getKeySerializerSnapshot();
            addStates(header.getStateMetaInfoSnapshots());
        }
    }

    private void addStates(List<StateMetaInfoSnapshot> snapshots) {
        for (StateMetaInfoSnapshot state : snapshots) {
            if (state.getBackendStateType() != StateMetaInfoSnapshot.BackendStateType.PRIORITY_QUEUE) {
                states.put(state.getName() + "\0" + state.getBackendStateType(), state);
            }
        }
    }

    /** Returns false, and records the class, if header refers to one that the job no longer has. */
    private boolean readHeader(StreamStateHandle handle, IOReadableWritable header) throws IOException {
        List<Object> strings = new ArrayList<>();
        try (InputStream in = new BufferedInputStream(handle.openInputStream())) {
            header.read(recordStrings(new DataInputViewStreamWrapper(in), strings));
            return true;
        } catch (IOException | RuntimeException | NoClassDefFoundError e) {
            Optional<ClassNotFoundException> missing = ExceptionUtils.findThrowable(e, ClassNotFoundException.class);
            if (!missing.isPresent()) {
                throw e;
            }
            // Flink's exception does not name the state. The name precedes the state's only option.
            int index = Math.max(strings.lastIndexOf("KEYED_STATE_TYPE"), strings.lastIndexOf("OPERATOR_STATE_DISTRIBUTION_MODE"));
            missingClasses.put(index > 0 ? (String) strings.get(index - 1) : "", missing.get().getMessage());
            return false;
        }
    }

    private static DataInputView recordStrings(DataInputView view, List<Object> strings) {
        return Reflect.createProxy(DataInputView.class, (proxy, method, arguments) -> {
            Object result = method.invoke(view, arguments);
            if (result instanceof String) {
                strings.add(result);
            }
            return result;
        });
    }
}
