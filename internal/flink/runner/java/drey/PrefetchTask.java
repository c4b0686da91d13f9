package drey;

import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import org.apache.flink.api.common.functions.RichFilterFunction;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.checkpoint.Checkpoints;
import org.apache.flink.runtime.checkpoint.OperatorState;
import org.apache.flink.runtime.checkpoint.OperatorSubtaskState;
import org.apache.flink.runtime.checkpoint.metadata.CheckpointMetadata;
import org.apache.flink.runtime.state.IncrementalKeyedStateHandle.HandleAndLocalPath;
import org.apache.flink.runtime.state.IncrementalRemoteKeyedStateHandle;
import org.apache.flink.runtime.state.KeyGroupRange;
import org.apache.flink.runtime.state.KeyGroupRangeAssignment;
import org.apache.flink.runtime.state.KeyedStateHandle;
import org.apache.flink.runtime.state.filesystem.FileStateHandle;
import org.apache.flink.runtime.taskmanager.TaskManagerRuntimeInfo;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.slf4j.LoggerFactory;

/**
 * Takes a subtask index, and caches on its TaskManager the SST files that the user's subtasks with that index will
 * restore. A thread keeps the cache until the run has left the gate and completed its start.
 */
final class PrefetchTask extends RichFilterFunction<Long> {
    private static final long POLL_INTERVAL_MILLIS = 10_000;

    /** The highest parallelism of an operator. */
    final int slotCount;

    private final String gateFields;
    private final HashMap<String, Integer> parallelismByOperator = new HashMap<>();
    /** A standby follows the current run's checkpoints. Any other run fetches its pre-copy once. */
    private final boolean isStandby;

    PrefetchTask(LaunchRequest request, JsonNode operators, boolean isStandby) {
        this.gateFields = request.formatGateFields();
        this.isStandby = isStandby;
        operators.forEach(operator -> parallelismByOperator.put(operator.get("id").asText(), operator.get("parallelism").asInt()));
        this.slotCount = parallelismByOperator.values().stream().reduce(1, Math::max);
    }

    @Override
    public boolean filter(Long subtaskIndex) throws Exception {
        File tempDirectory = ((TaskManagerRuntimeInfo) Reflect.callMethod(getRuntimeContext(), "getTaskManagerRuntimeInfo")).getTmpWorkingDirectory();
        CountDownLatch fetched = new CountDownLatch(1);
        Thread thread = new Thread(() -> maintainCache(subtaskIndex.intValue(), tempDirectory, fetched), "drey-prefetch-" + subtaskIndex);
        thread.setDaemon(true);
        thread.setContextClassLoader(PrefetchTask.class.getClassLoader());
        thread.start();
        // A standby must have its slots free at any time.
        if (!isStandby) {
            fetched.await();
        }
        return false;
    }

    private void maintainCache(int subtaskIndex, File tempDirectory, CountDownLatch fetched) {
        try (SstCache cache = new SstCache(tempDirectory)) {
            LaunchRequest request = new LaunchRequest(LaunchRequest.JSON.readTree(gateFields));
            Gate gate = new Gate(request);
            Path cachedMetadata = null;
            while (true) {
                try {
                    boolean isDue = gate.isPredecessorRunning() && (isStandby || fetched.getCount() > 0);
                    Path metadata = isDue ? findMetadata(request, gate) : null;
                    if (metadata != null && !metadata.equals(cachedMetadata)) {
                        fetchFiles(listFiles(metadata, subtaskIndex), cache, gate);
                        cachedMetadata = metadata;
                    }
                } catch (IOException e) {
                    logFailure(e); // Flink may have replaced the checkpoint.
                }
                fetched.countDown();
                Thread.sleep(POLL_INTERVAL_MILLIS);
            }
        } catch (Gate.Closed e) {
            // The run has restored its state, or never will.
        } catch (Exception | LinkageError e) {
            logFailure(e);
        } finally {
            fetched.countDown();
        }
    }

    private Path findMetadata(LaunchRequest request, Gate gate) throws IOException {
        Path directory = isStandby ? gate.getCurrentCheckpointDirectory() : new Path(request.getText("reports"), "pre-copy");
        return SnapshotLocation.findMetadata(directory.getFileSystem(), directory, isStandby ? "chk-" : "savepoint-");
    }

    /** It fetches one file at a time, since the old run shares the storage and the network. */
    private static void fetchFiles(Map<String, FileStateHandle> files, SstCache cache, Gate gate) throws IOException, Gate.Closed {
        cache.retainFiles(files.keySet());
        for (FileStateHandle file : files.values()) {
            if (!cache.hasFile(file) && gate.isPredecessorRunning()) {
                cache.addFile(file);
            }
        }
    }

    /** Returns the files by name. */
    private Map<String, FileStateHandle> listFiles(Path metadataFile, int subtaskIndex) throws IOException {
        CheckpointMetadata metadata;
        try (DataInputStream in = new DataInputStream(new BufferedInputStream(metadataFile.getFileSystem().open(metadataFile)))) {
            metadata = Checkpoints.loadCheckpointMetadata(in, PrefetchTask.class.getClassLoader(), metadataFile.getParent().toString());
        }
        List<HandleAndLocalPath> files = new ArrayList<>();
        for (OperatorState operator : metadata.getOperatorStates()) {
            for (IncrementalRemoteKeyedStateHandle database : listDatabases(operator, subtaskIndex)) {
                files.addAll(database.getSharedState());
                // No later checkpoint uses the private files of this one.
                if (!isStandby) {
                    files.addAll(database.getPrivateState());
                }
            }
        }
        Map<String, FileStateHandle> filesByName = new HashMap<>();
        files.stream().filter(file -> SstTransfer.isReusable(file.getHandle(), file.getLocalPath()))
                .map(file -> (FileStateHandle) file.getHandle())
                .forEach(file -> filesByName.put(file.getFilePath().getName(), file));
        return filesByName;
    }

    /** Returns the RocksDB instances that hold a key group of the subtask. A rescale changes which those are. */
    private List<IncrementalRemoteKeyedStateHandle> listDatabases(OperatorState operator, int subtaskIndex) {
        List<IncrementalRemoteKeyedStateHandle> databases = new ArrayList<>();
        // A SQL operator may take the state of another id.
        int parallelism = parallelismByOperator.getOrDefault(operator.getOperatorID().toHexString(), slotCount);
        if (subtaskIndex >= parallelism || parallelism > operator.getMaxParallelism()) {
            return databases;
        }
        KeyGroupRange range = KeyGroupRangeAssignment.computeKeyGroupRangeForOperatorIndex(operator.getMaxParallelism(), parallelism, subtaskIndex);
        for (OperatorSubtaskState subtask : operator.getStates()) {
            for (KeyedStateHandle handle : subtask.getManagedKeyedState()) {
                if (handle instanceof IncrementalRemoteKeyedStateHandle && handle.getKeyGroupRange().getIntersection(range).getNumberOfKeyGroups() > 0) {
                    databases.add((IncrementalRemoteKeyedStateHandle) handle);
                }
            }
        }
        return databases;
    }

    private static void logFailure(Throwable failure) {
        LoggerFactory.getLogger(PrefetchTask.class).warn("drey: the restore will download the files that could not be prefetched: {}", failure.toString());
    }
}
