package drey;

import java.io.File;
import java.io.IOException;
import org.apache.flink.core.fs.FileStatus;
import org.apache.flink.core.fs.Path;
import org.apache.flink.core.fs.local.LocalFileSystem;

/** Prints the checkpoint that is found in args[0] if chk-2 replaces chk-1 right after the first listing. */
public final class SnapshotLocationProbe extends LocalFileSystem {
    @Override
    public FileStatus[] listStatus(Path path) throws IOException {
        FileStatus[] entries = super.listStatus(path);
        new File(path.getPath(), "chk-1").renameTo(new File(path.getPath(), "chk-2"));
        return entries;
    }

    public static void main(String[] args) throws IOException {
        System.out.print(SnapshotLocation.findMetadata(new SnapshotLocationProbe(), new Path(args[0]), "chk-").getParent().getName());
    }
}
