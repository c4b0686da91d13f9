package drey;

import java.io.IOException;
import java.lang.reflect.Proxy;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.JobID;
import org.apache.flink.runtime.state.CheckpointStorageCoordinatorView;
import org.apache.flink.runtime.state.CheckpointStorageLocation;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.slf4j.LoggerFactory;

/**
 * Cancels a job whose run the journal records as ended, as when its JobManager was frozen or partitioned and has been replaced.
 *
 * <p>A poll alone would race with the first checkpoint after the JobManager resumes. So the journal is also read before each
 * snapshot's metadata is written, which precedes every commit of an exactly-once sink.
 *
 * <p>In a session the runner's class loader is closed when main() returns, so this uses no class that is not loaded by then.
 */
final class Fence extends Thread {
    private static final long POLL_INTERVAL_NANOS = TimeUnit.SECONDS.toNanos(30);
    private static final String STORAGE_FIELD = "checkpointStorageView";

    private final LaunchRequest request;
    private final DispatcherClient dispatcher;
    private final JobID jobId;
    /** Runs until the job terminates. */
    private final Thread resultReporter;
    /** The first record that has not been read. It needs no lock, so a poll that hangs delays no checkpoint. */
    private final AtomicLong unreadNumber;
    private final CountDownLatch ended = new CountDownLatch(1);
    private volatile long exitDelayNanos;

    Fence(LaunchRequest request, DispatcherClient dispatcher, JobID jobId, Thread resultReporter) {
        super("drey-fence-" + jobId);
        setDaemon(true);
        setContextClassLoader(JobID.class.getClassLoader());
        this.request = request;
        this.dispatcher = dispatcher;
        this.jobId = jobId;
        this.resultReporter = resultReporter;
        this.unreadNumber = new AtomicLong(request.getField("record").asLong());
    }

    @Override
    public void run() {
        boolean canGuard = true;
        long lastPollNanos = System.nanoTime();
        try {
            while (resultReporter.isAlive()) {
                canGuard = canGuard && guardSnapshots();
                if (ended.await(1, TimeUnit.SECONDS)) {
                    LoggerFactory.getLogger(Fence.class).warn("drey: cancelling job {}, since the journal records its run as ended", jobId);
                    dispatcher.callGateway("cancelJob", jobId);
                    return;
                }
                if (System.nanoTime() - lastPollNanos > POLL_INTERVAL_NANOS) {
                    lastPollNanos = System.nanoTime();
                    hasRunEnded();
                }
            }
        } catch (Exception e) {
            LoggerFactory.getLogger(Fence.class).warn("drey: cannot cancel job {}", jobId, e);
        }
    }

    /** Returns the delay that the run's stop requests. The check before the stop savepoint has read its record. */
    long getExitDelayNanos() {
        return exitDelayNanos;
    }

    /**
     * Only a record that names this run as ended counts, and one precedes every successor. A journal that is unreadable,
     * damaged, moved or replaced by another has none.
     */
    private boolean hasRunEnded() {
        try {
            for (long number = unreadNumber.get(); ended.getCount() > 0 && Storage.exists(Gate.getRecordPath(request, number)); number++) {
                JsonNode record = Storage.readJson(Gate.getRecordPath(request, number));
                JsonNode current = record.path("current");
                boolean isOwnRun = current.path("flinkJobId").asText().equals(jobId.toHexString());
                // A copy of the journal has another family, and records the original's run as ended.
                boolean isOwnJournal = jobId.toHexString().startsWith(record.path("family").asText());
                if (isOwnRun && isOwnJournal && current.path("phase").asText().equals("ended")) {
                    ended.countDown();
                }
                if (isOwnRun) {
                    exitDelayNanos = current.path("stop").path("exitDelay").asLong();
                }
                unreadNumber.accumulateAndGet(number + 1, Math::max);
            }
        } catch (IOException | RuntimeException | LinkageError e) {
            LoggerFactory.getLogger(Fence.class).warn("drey: job {} keeps running, but cannot read its journal: {}", jobId, e.toString());
        }
        return ended.getCount() == 0;
    }

    /** It is repeated, since the adaptive scheduler creates a coordinator at each restart. Returns false if Flink's internals differ. */
    private boolean guardSnapshots() {
        try {
            Object coordinator = dispatcher.findCheckpointCoordinator(jobId);
            Object storage = coordinator == null ? null : Reflect.getField(coordinator, STORAGE_FIELD);
            if (coordinator != null && !Proxy.isProxyClass(storage.getClass())) {
                Reflect.setField(coordinator, STORAGE_FIELD, Reflect.createProxy(CheckpointStorageCoordinatorView.class, (self, method, args) -> {
                    Object result = method.invoke(storage, args);
                    return result instanceof CheckpointStorageLocation ? guardLocation(result) : result;
                }));
            }
            return true;
        } catch (ReflectiveOperationException | RuntimeException | LinkageError e) {
            LoggerFactory.getLogger(Fence.class).warn("drey: job {} polls its journal, but cannot read it before each checkpoint", jobId, e);
            return false;
        }
    }

    /** A failure after the metadata is written would make Flink delete a snapshot that the successor may have restored. */
    private Object guardLocation(Object location) {
        return Reflect.createProxy(CheckpointStorageLocation.class, (self, method, args) -> {
            if (method.getName().equals("createMetadataOutputStream") && hasRunEnded()) {
                throw new IOException("drey: job " + jobId + " may complete no snapshot, since the journal records its run as ended");
            }
            return method.invoke(location, args);
        });
    }
}
