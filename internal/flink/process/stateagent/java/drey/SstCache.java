package drey;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArraySet;
import org.apache.flink.runtime.state.filesystem.FileStateHandle;
import org.apache.flink.util.FileUtils;

/** A directory of SST files that a restore in this process will need. Flink names each by a random UUID, which is the key. */
public final class SstCache implements AutoCloseable {
    /** A NodeManager kills its containers when its disks are 90% full. */
    private static final double MAX_DISK_USAGE = 0.8;
    private static final Set<SstCache> OPEN_CACHES = new CopyOnWriteArraySet<>();

    private final Path directory;

    public SstCache(File parent) throws IOException {
        directory = Files.createTempDirectory(parent.toPath(), "drey-sst-cache-");
        OPEN_CACHES.add(this);
    }

    public boolean hasFile(FileStateHandle handle) {
        return getPath(handle).toFile().length() == handle.getStateSize();
    }

    /** Does nothing if the file would fill the disk beyond MAX_DISK_USAGE. */
    public void addFile(FileStateHandle handle) throws IOException {
        Path file = getPath(handle);
        if (linkSource(handle, file) || !hasSpace(handle.getStateSize())) {
            return;
        }
        Path partialFile = directory.resolve("partial");
        try (InputStream in = handle.openInputStream()) {
            Files.copy(in, partialFile);
            Files.move(partialFile, file);
        } finally {
            Files.deleteIfExists(partialFile);
        }
    }

    private boolean hasSpace(long size) {
        File disk = directory.toFile();
        long usedBytes = disk.getTotalSpace() - disk.getFreeSpace();
        return usedBytes + size <= MAX_DISK_USAGE * (usedBytes + disk.getUsableSpace());
    }

    public void retainFiles(Set<String> names) throws IOException {
        for (Path file : FileUtils.listDirectory(directory)) {
            if (!names.contains(file.getFileName().toString())) {
                Files.delete(file);
            }
        }
    }

    @Override
    public void close() {
        OPEN_CACHES.remove(this);
        FileUtils.deleteDirectoryQuietly(directory.toFile());
    }

    private Path getPath(FileStateHandle handle) {
        return directory.resolve(handle.getFilePath().getName());
    }

    /** Creates target from the handle's own file or from a cache. Returns false, and leaves no target, if it can use neither. */
    static boolean createFromLocalCopy(FileStateHandle handle, Path target) {
        return linkSource(handle, target) || OPEN_CACHES.stream().anyMatch(cache -> cache.hasFile(handle) && cache.copyFile(handle, target));
    }

    private boolean copyFile(FileStateHandle handle, Path target) {
        Path file = getPath(handle);
        try {
            // state.backend.rocksdb.localdir may be on another disk.
            return tryLink(file, target) || Files.copy(file, target) != null;
        } catch (IOException e) {
            target.toFile().delete();
            return false;
        }
    }

    private static boolean linkSource(FileStateHandle handle, Path link) {
        File source = new File(handle.getFilePath().getPath());
        return isLocal(handle.getFilePath()) && source.length() == handle.getStateSize() && tryLink(source.toPath(), link);
    }

    static boolean isLocal(org.apache.flink.core.fs.Path path) {
        return "file".equals(path.toUri().getScheme());
    }

    /** Returns false if the paths are on different file systems, or theirs has no hard links. */
    static boolean tryLink(Path file, Path link) {
        try {
            Files.createLink(link, file.toRealPath());
            return true;
        } catch (IOException | UnsupportedOperationException e) {
            return false;
        }
    }
}
