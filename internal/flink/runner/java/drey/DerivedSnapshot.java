package drey;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.core.fs.FileSystem;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.checkpoint.Checkpoints;
import org.apache.flink.runtime.checkpoint.OperatorState;
import org.apache.flink.runtime.checkpoint.OperatorSubtaskState;
import org.apache.flink.runtime.checkpoint.StateObjectCollection;
import org.apache.flink.runtime.checkpoint.metadata.CheckpointMetadata;
import org.apache.flink.runtime.jobgraph.OperatorID;
import org.apache.flink.runtime.state.KeyGroupsStateHandle;
import org.apache.flink.runtime.state.KeyedStateHandle;
import org.apache.flink.runtime.state.filesystem.FileStateHandle;
import org.apache.flink.runtime.state.filesystem.RelativeFileStateHandle;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.util.InstantiationUtil;
import org.apache.flink.util.StringUtils;

/**
 * Writes a snapshot that differs from another by the journal's state edits. The original is not touched, and only
 * migrated state is copied.
 */
final class DerivedSnapshot {
    private DerivedSnapshot() {}

    static void write(Path source, Path target, JsonNode edits, PlanRecorder loader) throws Exception {
        CheckpointMetadata metadata;
        try (DataInputStream in = new DataInputStream(new BufferedInputStream(source.getFileSystem().open(new Path(source, "_metadata"))))) {
            metadata = Checkpoints.loadCheckpointMetadata(in, loader, source.toString());
        }
        Map<String, OperatorState> stored = new LinkedHashMap<>();
        metadata.getOperatorStates().forEach(state -> stored.put(state.getOperatorID().toHexString(), state));
        Map<String, OperatorState> derived = new LinkedHashMap<>(stored);
        edits.forEach(edit -> derived.remove(edit.get("operator").asText()));
        for (JsonNode edit : edits) {
            OperatorState original = stored.get(edit.path("from").asText());
            if (original == null) {
                continue;
            }
            String id = edit.get("operator").asText();
            OperatorState state = InstantiationUtil.clone(original, loader);
            Reflect.setField(state, "operatorID", new OperatorID(StringUtils.hexStringToByte(id)));
            if (edit.has("migration")) {
                migrateState(state, new AccumulatorMigration(edit.get("migration"), loader.layouts.get(id), loader), target);
            }
            derived.put(id, state);
        }
        for (OperatorState state : derived.values()) {
            makePathsAbsolute(state.getStates());
        }
        Reflect.setField(metadata, "operatorStates", new ArrayList<>(derived.values()));
        writeMetadata(metadata, target);
    }

    private static void migrateState(OperatorState state, AccumulatorMigration migration, Path directory) throws Exception {
        for (Map.Entry<Integer, OperatorSubtaskState> subtask : state.getSubtaskStates().entrySet()) {
            List<KeyedStateHandle> handles = new ArrayList<>();
            for (KeyedStateHandle handle : subtask.getValue().getManagedKeyedState()) {
                Path file = new Path(directory, state.getOperatorID() + "-" + subtask.getKey() + "-" + handles.size());
                handles.add(new KeyedStateRewriter(migration).rewrite((KeyGroupsStateHandle) handle, file));
            }
            Reflect.setField(subtask.getValue(), "managedKeyedState", new StateObjectCollection<>(handles));
        }
    }

    /** A savepoint names its files relative to its own directory. */
    private static void makePathsAbsolute(Object owner) throws IllegalAccessException {
        if (owner instanceof Collection) {
            for (Object item : (Collection<?>) owner) {
                makePathsAbsolute(item);
            }
            return;
        }
        for (Field field : Reflect.listFlinkFields(owner)) {
            Object value = field.get(owner);
            if (value instanceof RelativeFileStateHandle) {
                FileStateHandle file = (FileStateHandle) value;
                field.set(owner, new FileStateHandle(file.getFilePath(), file.getStateSize()));
            } else if (value != null && !(value instanceof Enum)) {
                makePathsAbsolute(value);
            }
        }
    }

    private static void writeMetadata(CheckpointMetadata metadata, Path directory) throws Exception {
        Path file = new Path(directory, "_metadata");
        try (DataOutputStream out = new DataOutputStream(new BufferedOutputStream(file.getFileSystem().create(file, FileSystem.WriteMode.OVERWRITE)))) {
            // From Flink 2.4 on, it takes the directory too.
            Reflect.callStatic(Checkpoints.class, "storeCheckpointMetadata", metadata, out, directory);
            if (out.size() == 0) {
                Checkpoints.storeCheckpointMetadata(metadata, out);
            }
        }
    }
}
