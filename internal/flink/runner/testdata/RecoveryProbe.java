package drey;

import org.apache.flink.core.fs.Path;

/** Prints, for each submission marker in args, whether a new JobManager would recover its run. */
public final class RecoveryProbe {
    public static void main(String[] args) throws Exception {
        for (String marker : args) {
            System.out.println(new Gate(new LaunchRequest(Storage.readJson(new Path(marker)))).isRecoveryAllowed());
        }
    }
}
