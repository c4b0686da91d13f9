package drey;

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Collections;
import java.util.Map;
import java.util.UUID;
import java.util.WeakHashMap;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.state.StreamStateHandle;
import org.apache.flink.runtime.state.filesystem.RelativeFileStateHandle;
import org.slf4j.LoggerFactory;

/** Puts the SST files of one RocksDB instance into a savepoint's directory, so that the savepoint is self-contained. */
final class SavepointFiles {
    /** The parent of a pre-copy, which is a savepoint that nothing restores. It equals the name in PreCopyOf of layout.go. */
    private static final String PRE_COPY_DIRECTORY = "pre-copy";
    /** Each RocksDB instance has its own uploader, and never uses a file name twice. Incremental checkpoints rely on that too. */
    private static final Map<Object, Map<String, Path>> PRE_COPIES_BY_UPLOADER = Collections.synchronizedMap(new WeakHashMap<>());

    /** Maps a file's name in RocksDB's directory to its path in a pre-copy. */
    private final Map<String, Path> preCopies;
    private final Path directory;

    SavepointFiles(Object uploader, Path directory) {
        this.preCopies = PRE_COPIES_BY_UPLOADER.computeIfAbsent(uploader, unused -> new ConcurrentHashMap<>());
        this.directory = directory;
    }

    /** Returns null if file has to be copied. */
    StreamStateHandle addWithoutCopy(java.nio.file.Path file) {
        try {
            long size = Files.size(file);
            Path preCopy = preCopies.remove(file.getFileName().toString());
            // The name stays, since an SstCache identifies the file by it.
            if (preCopy != null && directory.getFileSystem().rename(preCopy, new Path(directory, preCopy.getName()))) {
                return createHandle(preCopy.getName(), size);
            }
            String name = UUID.randomUUID().toString();
            return SstCache.isLocal(directory) && linkDurably(file, Paths.get(directory.getPath(), name)) ? createHandle(name, size) : null;
        } catch (IOException | RuntimeException e) {
            LoggerFactory.getLogger(SavepointFiles.class).warn("drey: copying {} to {}, since it cannot be reused: {}", file, directory, e.toString());
            return null;
        }
    }

    private StreamStateHandle createHandle(String name, long size) {
        return new RelativeFileStateHandle(new Path(directory, name), name, size);
    }

    private static boolean linkDurably(java.nio.file.Path file, java.nio.file.Path link) throws IOException {
        // A link would not inherit the group of a shared state directory.
        boolean hasSameGroup = Files.getAttribute(file, "unix:gid").equals(Files.getAttribute(link.getParent(), "unix:gid"));
        if (!hasSameGroup || !SstCache.tryLink(file, link)) {
            return false;
        }
        // Flink does not sync the files that it has downloaded.
        try (FileChannel channel = FileChannel.open(link)) {
            channel.force(false);
        }
        return true;
    }

    /** Lets the next savepoint take the file, if this one is a pre-copy. */
    void recordFile(String localName, StreamStateHandle handle) {
        if (handle instanceof RelativeFileStateHandle && directory.getParent().getName().equals(PRE_COPY_DIRECTORY)) {
            preCopies.put(localName, ((RelativeFileStateHandle) handle).getFilePath());
        }
    }
}
