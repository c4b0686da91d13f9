package drey;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.base.array.BytePrimitiveArraySerializer;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.core.fs.FSDataInputStream;
import org.apache.flink.core.fs.FSDataOutputStream;
import org.apache.flink.core.fs.FileSystem;
import org.apache.flink.core.fs.Path;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataInputViewStreamWrapper;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.core.memory.DataOutputView;
import org.apache.flink.core.memory.DataOutputViewStreamWrapper;
import org.apache.flink.runtime.state.FullSnapshotUtil;
import org.apache.flink.runtime.state.KeyGroupRangeOffsets;
import org.apache.flink.runtime.state.KeyGroupsSavepointStateHandle;
import org.apache.flink.runtime.state.KeyGroupsStateHandle;
import org.apache.flink.runtime.state.KeyedBackendSerializationProxy;
import org.apache.flink.runtime.state.SnappyStreamCompressionDecorator;
import org.apache.flink.runtime.state.filesystem.FileStateHandle;
import org.apache.flink.runtime.state.metainfo.StateMetaInfoSnapshot;
import org.apache.flink.runtime.state.metainfo.StateMetaInfoSnapshot.BackendStateType;
import org.apache.flink.runtime.state.metainfo.StateMetaInfoSnapshot.CommonSerializerKeys;

/** Streams one subtask's keyed state, of a canonical savepoint or a heap checkpoint, through a migration. */
final class KeyedStateRewriter {
    private static final TypeSerializer<byte[]> BYTES = BytePrimitiveArraySerializer.INSTANCE;
    private static final int BUFFER_SIZE = 1 << 16;

    /** A state of the old file. Its id in the new file is negative if it is removed. */
    private static final class State {
        StateMetaInfoSnapshot header;
        int newId;
        TypeSerializer<Object> oldSerializer;
        /** Null if the values stay as they are. */
        TypeSerializer<Object> newSerializer;
    }

    private final AccumulatorMigration migration;
    private final List<State> states = new ArrayList<>();
    private final DataOutputSerializer valueBuffer = new DataOutputSerializer(128);
    private TypeSerializer<Object> keySerializer;

    KeyedStateRewriter(AccumulatorMigration migration) {
        this.migration = migration;
    }

    KeyGroupsStateHandle rewrite(KeyGroupsStateHandle handle, Path file) throws IOException {
        boolean isCanonical = handle instanceof KeyGroupsSavepointStateHandle;
        KeyGroupRangeOffsets offsets = new KeyGroupRangeOffsets(handle.getKeyGroupRange());
        try (FSDataInputStream in = handle.openInputStream();
                FSDataOutputStream fileOut = file.getFileSystem().create(file, FileSystem.WriteMode.OVERWRITE)) {
            OutputStream buffered = new BufferedOutputStream(fileOut, BUFFER_SIZE);
            DataOutputView out = new DataOutputViewStreamWrapper(buffered);
            boolean isCompressed = rewriteHeader(new DataInputViewStreamWrapper(in), out);
            for (Tuple2<Integer, Long> keyGroup : handle.getGroupRangeOffsets()) {
                if (keyGroup.f1 == 0) {
                    continue; // It is empty.
                }
                buffered.flush();
                long offset = fileOut.getPos();
                in.seek(keyGroup.f1);
                InputStream content = new BufferedInputStream(in, BUFFER_SIZE);
                if (!isCanonical) {
                    out.writeInt(new DataInputViewStreamWrapper(content).readInt());
                }
                DataInputView entries = new DataInputViewStreamWrapper(
                        isCompressed ? SnappyStreamCompressionDecorator.INSTANCE.decorateWithCompression(content) : content);
                if (isCanonical ? rewriteCanonicalKeyGroup(entries, out) : rewriteHeapKeyGroup(entries, out)) {
                    offsets.setKeyGroupOffset(keyGroup.f0, offset);
                }
            }
            buffered.flush();
            FileStateHandle written = new FileStateHandle(file, fileOut.getPos());
            return isCanonical ? new KeyGroupsSavepointStateHandle(offsets, written) : new KeyGroupsStateHandle(offsets, written);
        }
    }

    /** Returns whether the old key groups are compressed. The new ones are not. */
    private boolean rewriteHeader(DataInputView in, DataOutputView out) throws IOException {
        KeyedBackendSerializationProxy<Object> oldProxy = new KeyedBackendSerializationProxy<>(migration.loader);
        oldProxy.read(in);
        keySerializer = oldProxy.getKeySerializerSnapshot().restoreSerializer();
        List<StateMetaInfoSnapshot> headers = new ArrayList<>();
        for (StateMetaInfoSnapshot oldHeader : oldProxy.getStateMetaInfoSnapshots()) {
            StateMetaInfoSnapshot newHeader = migration.convertHeader(oldHeader);
            State state = new State();
            state.header = oldHeader;
            state.newId = newHeader == null ? -1 : headers.size();
            state.oldSerializer = AccumulatorMigration.getValueSerializer(oldHeader);
            if (AccumulatorMigration.holdsAccumulators(oldHeader)) {
                state.newSerializer = AccumulatorMigration.getValueSerializer(newHeader);
            }
            if (newHeader != null) {
                headers.add(newHeader);
            }
            states.add(state);
        }
        new KeyedBackendSerializationProxy<>(keySerializer, headers, false).write(out);
        return oldProxy.isUsingKeyGroupCompression();
    }

    /**
     * A flag in an entry's key indicates that a state id follows the entry, so each is written once its successor is known.
     * Returns whether any entry remains.
     */
    private boolean rewriteCanonicalKeyGroup(DataInputView in, DataOutputView out) throws IOException {
        byte[] pendingKey = null;
        byte[] pendingValue = null;
        int pendingId = -1;
        for (int id = in.readUnsignedShort(); id != FullSnapshotUtil.END_OF_KEY_GROUP_MARK; ) {
            State state = states.get(id);
            byte[] key = BYTES.deserialize(in);
            byte[] value = BYTES.deserialize(in);
            if (FullSnapshotUtil.hasMetaDataFollowsFlag(key)) {
                FullSnapshotUtil.clearMetaDataFollowsFlag(key);
                id = in.readUnsignedShort();
            }
            if (state.newId >= 0) {
                writeEntry(pendingKey, pendingValue, pendingId, state.newId, out);
                pendingKey = key;
                pendingValue = state.newSerializer == null ? value : convertBytes(state, value);
                pendingId = state.newId;
            }
        }
        if (pendingKey != null) {
            writeEntry(pendingKey, pendingValue, pendingId, FullSnapshotUtil.END_OF_KEY_GROUP_MARK, out);
        }
        return pendingKey != null;
    }

    private static void writeEntry(byte[] key, byte[] value, int id, int nextId, DataOutputView out) throws IOException {
        if (key != null) {
            if (nextId != id) {
                FullSnapshotUtil.setMetaDataFollowsFlagInKey(key);
            }
            BYTES.serialize(key, out);
            BYTES.serialize(value, out);
        }
        if (nextId != id) {
            out.writeShort(nextId);
        }
    }

    private byte[] convertBytes(State state, byte[] value) throws IOException {
        valueBuffer.clear();
        state.newSerializer.serialize(migration.convertValue(state.oldSerializer.deserialize(new DataInputDeserializer(value))), valueBuffer);
        return valueBuffer.getCopyOfBuffer();
    }

    /** Each state is an id, a count and its entries: namespace, key and value, or for timers just a value. */
    private boolean rewriteHeapKeyGroup(DataInputView in, DataOutputView out) throws IOException {
        for (int i = 0; i < states.size(); i++) {
            State state = states.get(in.readShort());
            DataOutputView target = state.newId >= 0 ? out : valueBuffer;
            int entryCount = in.readInt();
            target.writeShort(state.newId);
            target.writeInt(entryCount);
            boolean isKeyed = state.header.getBackendStateType() == BackendStateType.KEY_VALUE;
            TypeSerializer<?> namespaceSerializer = isKeyed
                    ? state.header.getTypeSerializerSnapshot(CommonSerializerKeys.NAMESPACE_SERIALIZER).restoreSerializer() : null;
            for (int entry = 0; entry < entryCount; entry++) {
                valueBuffer.clear();
                if (isKeyed) {
                    namespaceSerializer.copy(in, target);
                    keySerializer.copy(in, target);
                }
                Object value = state.oldSerializer.deserialize(in);
                if (state.newSerializer == null) {
                    state.oldSerializer.serialize(value, target);
                } else {
                    state.newSerializer.serialize(migration.convertValue(value), target);
                }
            }
        }
        return true;
    }
}
