package drey;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.core.fs.CloseableRegistry;
import org.apache.flink.runtime.state.CheckpointStreamFactory;
import org.apache.flink.runtime.state.CheckpointedStateScope;
import org.apache.flink.runtime.state.IncrementalKeyedStateHandle.HandleAndLocalPath;
import org.apache.flink.runtime.state.StateUtil;
import org.apache.flink.runtime.state.StreamStateHandle;
import org.apache.flink.runtime.state.filesystem.FileStateHandle;
import org.apache.flink.runtime.state.filesystem.FsCheckpointStorageLocation;
import org.slf4j.LoggerFactory;

/**
 * Replaces the private methods with which RocksDB's backend copies one file. An SST file never changes, so an existing
 * copy of it is as good as a new one. Without such a copy, Flink's own method runs.
 */
public final class SstTransfer {
    /** Flink may store a file up to this size inside _metadata. */
    private static final long MAX_INLINE_BYTES = 1 << 20;

    private SstTransfer() {}

    /** Reports whether handle is a file that a restore takes from an SstCache. localName is its name in RocksDB's directory. */
    public static boolean isReusable(StreamStateHandle handle, String localName) {
        return handle instanceof FileStateHandle && isLargeSst(localName, handle.getStateSize());
    }

    private static boolean isLargeSst(String localName, long size) {
        return localName.endsWith(".sst") && size > MAX_INLINE_BYTES;
    }

    public static HandleAndLocalPath uploadLocalFileToCheckpointFs(Object uploader, Path file, CheckpointStreamFactory location,
            CheckpointedStateScope scope, CloseableRegistry streams, CloseableRegistry rollbackActions) throws Throwable {
        String localName = file.getFileName().toString();
        // Checkpoints are always copied, since gc judges their files by modification time, which a link would inherit.
        boolean isEligible = isSavepoint(location) && isLargeSst(localName, Files.size(file));
        SavepointFiles savepoint = isEligible ? new SavepointFiles(uploader, ((FsCheckpointStorageLocation) location).getCheckpointDirectory()) : null;
        StreamStateHandle reused = isEligible ? savepoint.addWithoutCopy(file) : null;
        HandleAndLocalPath result;
        if (reused == null) {
            result = (HandleAndLocalPath) CallRedirector.callOriginal(uploader, "uploadLocalFileToCheckpointFs", file, location, scope, streams, rollbackActions);
        } else {
            rollbackActions.registerCloseable(() -> StateUtil.discardStateObjectQuietly(reused));
            result = HandleAndLocalPath.of(reused, localName);
        }
        if (isEligible) {
            savepoint.recordFile(localName, result.getHandle());
        }
        return result;
    }

    /** A subclass merges files, and has other handles. */
    private static boolean isSavepoint(CheckpointStreamFactory location) {
        return location.getClass() == FsCheckpointStorageLocation.class && !((FsCheckpointStorageLocation) location).getLocationReference().isDefaultReference();
    }

    /** Has the parameters of Flink 2. */
    public static void downloadDataForStateHandle(Object downloader, StreamStateHandle handle, Path target, CloseableRegistry streams) throws Throwable {
        if (!restoreWithoutDownload(handle, target)) {
            CallRedirector.callOriginal(downloader, "downloadDataForStateHandle", handle, target, streams);
        }
    }

    /** Has the parameters of Flink 1. */
    public static void downloadDataForStateHandle(Object downloader, Path target, StreamStateHandle handle, CloseableRegistry streams) throws Throwable {
        if (!restoreWithoutDownload(handle, target)) {
            CallRedirector.callOriginal(downloader, "downloadDataForStateHandle", target, handle, streams);
        }
    }

    private static boolean restoreWithoutDownload(StreamStateHandle handle, Path target) throws IOException {
        if (!isReusable(handle, target.getFileName().toString())) {
            return false;
        }
        Files.createDirectories(target.getParent());
        boolean isReused = SstCache.createFromLocalCopy((FileStateHandle) handle, target);
        LoggerFactory.getLogger(SstTransfer.class).info("drey: the restore {} {} ({} bytes)",
                isReused ? "reuses a local copy of" : "downloads", target.getFileName(), handle.getStateSize());
        return isReused;
    }
}
