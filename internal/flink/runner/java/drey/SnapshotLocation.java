package drey;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Collectors;
import org.apache.flink.core.fs.FileStatus;
import org.apache.flink.core.fs.FileSystem;
import org.apache.flink.core.fs.Path;

/** Implements SnapshotLocation of state.go. */
final class SnapshotLocation {
    private static final String METADATA = "_metadata";

    private SnapshotLocation() {}

    /** Returns the _metadata of the newest complete snapshot at path, or null if there is none. */
    static Path findMetadata(FileSystem fileSystem, Path path, String prefix) throws IOException {
        if (prefix.isEmpty()) {
            Path metadata = path.getName().equals(METADATA) ? path : new Path(path, METADATA);
            return fileSystem.exists(metadata) ? metadata : null;
        }
        // A running job may replace every listed checkpoint, so only two equal listings show that there is none.
        for (List<String> previousNames = null; ; ) {
            List<String> names = listNewestFirst(fileSystem, path, prefix);
            for (String name : names) {
                Path metadata = findMetadata(fileSystem, new Path(path, name), "");
                if (metadata == null && !prefix.startsWith("savepoint")) {
                    metadata = findMetadata(fileSystem, new Path(path, name), "savepoint-");
                }
                if (metadata != null) {
                    return metadata;
                }
            }
            if (names.equals(previousNames)) {
                return null;
            }
            previousNames = names;
        }
    }

    private static List<String> listNewestFirst(FileSystem fileSystem, Path path, String prefix) throws IOException {
        FileStatus[] entries;
        try {
            entries = fileSystem.listStatus(path);
        } catch (FileNotFoundException e) {
            return Collections.emptyList();
        }
        // The names end in a checkpoint id or a time.
        return Arrays.stream(entries == null ? new FileStatus[0] : entries).map(entry -> entry.getPath().getName())
                .filter(name -> name.startsWith(prefix))
                .sorted(Comparator.comparingInt(String::length).thenComparing(Comparator.naturalOrder()).reversed())
                .collect(Collectors.toList());
    }
}
