package drey;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.util.UUID;
import org.apache.flink.core.fs.FileStatus;
import org.apache.flink.core.fs.FileSystem;
import org.apache.flink.core.fs.Path;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;

/** Reads and writes small files through Flink's file systems. */
final class Storage {
    private Storage() {}

    static boolean exists(Path path) throws IOException {
        return path.getFileSystem().exists(path);
    }

    /** Returns when the newest snapshot in directory was completed, or 0 if it has none or cannot be read. */
    static long findNewestSnapshotMillis(Path directory) {
        long newestMillis = 0;
        try {
            FileSystem fileSystem = directory.getFileSystem();
            FileStatus[] snapshots = fileSystem.listStatus(directory);
            for (FileStatus snapshot : snapshots == null ? new FileStatus[0] : snapshots) {
                Path metadata = new Path(snapshot.getPath(), "_metadata");
                if (snapshot.isDir() && fileSystem.exists(metadata)) {
                    newestMillis = Math.max(newestMillis, fileSystem.getFileStatus(metadata).getModificationTime());
                }
            }
        } catch (IOException e) {
            System.err.println("drey: cannot list the snapshots in " + directory + ": " + e);
        }
        return newestMillis;
    }

    static JsonNode readJson(Path path) throws IOException {
        try (InputStream in = path.getFileSystem().open(path)) {
            return LaunchRequest.JSON.readTree(in);
        }
    }

    static void writeAtomically(Path path, String content) throws IOException {
        Path temporaryPath = new Path(path.getParent(), "." + UUID.randomUUID());
        FileSystem fileSystem = temporaryPath.getFileSystem();
        try (OutputStream out = fileSystem.create(temporaryPath, FileSystem.WriteMode.NO_OVERWRITE)) {
            out.write(content.getBytes(StandardCharsets.UTF_8));
        }
        if (!fileSystem.rename(temporaryPath, path)) {
            fileSystem.delete(temporaryPath, false); // An earlier submit of the run has written the file.
        }
    }
}
