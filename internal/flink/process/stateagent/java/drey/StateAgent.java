package drey;

import java.lang.instrument.Instrumentation;

/**
 * A Java agent that connects SstTransfer, RocksDbLogs and SlotPlacement to Flink, which has no extension point for them.
 * This class refers to none of Flink's, so that no version of Flink fails to start because of it.
 */
public final class StateAgent {
    /** This system property tells the runner that its cluster has the agent. */
    public static final String PROPERTY = "drey.state-agent";

    static Instrumentation instrumentation;

    private StateAgent() {}

    public static void premain(String options, Instrumentation jvmInstrumentation) {
        instrumentation = jvmInstrumentation;
        OldClassReloader.installIfNeeded(instrumentation);
        System.setProperty(PROPERTY, "true");
        String command = System.getProperty("sun.java.command", "");
        if (command.contains("TaskManagerRunner") || command.contains("TaskExecutorRunner")) {
            Thread installer = new Thread(StateAgent::patchRocksDbBackend, "drey-state-agent");
            installer.setDaemon(true);
            installer.start();
        }
    }

    private static void patchRocksDbBackend() {
        try {
            redirectCalls("RocksDBResourceContainer", RocksDbLogs.class);
            redirectCalls("RocksDBStateDownloader", SstTransfer.class);
            redirectCalls("RocksDBStateUploader", SstTransfer.class);
        } catch (LinkageError e) {
            System.err.println("drey: the RocksDB backend runs unchanged, since it cannot be patched: " + e);
        }
    }

    private static void redirectCalls(String simpleName, Class<?> hooks) {
        CallRedirector.redirectCalls(hooks, "org.apache.flink.state.rocksdb." + simpleName, "org.apache.flink.contrib.streaming.state." + simpleName);
    }
}
