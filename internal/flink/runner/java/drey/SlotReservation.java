package drey;

import java.util.Collections;
import java.util.concurrent.TimeUnit;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.JobStatus;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.CoreOptions;
import org.apache.flink.configuration.PipelineOptions;
import org.apache.flink.core.execution.PipelineExecutorServiceLoader;
import org.apache.flink.runtime.messages.webmonitor.ClusterOverview;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.PrintSink;
import org.apache.flink.streaming.api.graph.StreamGraph;

/**
 * Makes a session start the TaskManagers of a rescale while the old run still runs. Flink starts them only for a job, so a
 * temporary one requests their slots and finishes at once. The thread repeats it until it is interrupted, since Flink releases
 * a TaskManager that has been idle for 30 seconds.
 */
final class SlotReservation extends Thread {
    private static final long TIMEOUT_MILLIS = 80_000;
    private static final long REPEAT_INTERVAL_MILLIS = 20_000;

    private final LaunchRequest request;
    private final PipelineExecutorServiceLoader executors;
    private final DispatcherClient dispatcher;
    private final Object submitLock;
    private final int slotCount;
    private JobID jobId;

    SlotReservation(LaunchRequest request, PipelineExecutorServiceLoader executors, Object submitLock) throws IllegalAccessException {
        super("drey-slot-reservation-" + request.getText("jobId"));
        setDaemon(true);
        this.request = request;
        this.executors = executors;
        this.dispatcher = new DispatcherClient(executors);
        this.submitLock = submitLock;
        this.slotCount = request.getField("extraSlots").asInt();
    }

    /** Writes the report "reserved" if the session has the slots, or provides them while the old run is running. */
    void reserveSlots(Gate gate) throws Exception {
        if (((ClusterOverview) dispatcher.callGateway("requestClusterOverview")).getNumSlotsAvailable() < slotCount) {
            submitJob();
            if (waitForJob(gate) != JobStatus.FINISHED) {
                return;
            }
            start();
        }
        request.writeReport("reserved", "");
    }

    @Override
    public void run() {
        try {
            while (true) {
                Thread.sleep(REPEAT_INTERVAL_MILLIS);
                if (getStatus().isTerminalState()) {
                    submitJob();
                }
            }
        } catch (InterruptedException e) {
            // The run has left the gate.
        } catch (Exception e) {
            System.err.println("drey: the slot reservation was aborted: " + e);
        }
    }

    private void submitJob() throws Exception {
        Configuration config = new Configuration();
        config.set(CoreOptions.DEFAULT_PARALLELISM, slotCount);
        config.set(PipelineOptions.JARS, Collections.singletonList(Runner.getJarUrl().toString()));
        config.setString("restart-strategy.type", "none");
        synchronized (submitLock) {
            jobId = executors.getExecutorFactory(config).getExecutor(config)
                    .execute(buildGraph(config), config, SlotReservation.class.getClassLoader()).get().getJobID();
        }
    }

    /** Cancels a job that has not ended, so that the session stops requesting TaskManagers. */
    private JobStatus waitForJob(Gate gate) throws Exception {
        long deadlineNanos = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(TIMEOUT_MILLIS);
        try {
            while (!getStatus().isTerminalState() && gate.isPredecessorRunning() && System.nanoTime() - deadlineNanos < 0) {
                Thread.sleep(100);
            }
            return getStatus();
        } finally {
            if (!getStatus().isTerminalState()) {
                dispatcher.callGateway("cancelJob", jobId);
            }
        }
    }

    private static StreamGraph buildGraph(Configuration config) {
        StreamExecutionEnvironment environment = new StreamExecutionEnvironment(config);
        // The edge between all subtasks makes the job need all its slots at once.
        environment.fromSequence(1, environment.getParallelism()).rebalance().filter(n -> false).sinkTo(new PrintSink<>());
        StreamGraph graph = environment.getStreamGraph();
        graph.setJobName("drey slot reservation");
        return graph;
    }

    private JobStatus getStatus() throws Exception {
        return (JobStatus) dispatcher.callGateway("requestJobStatus", jobId);
    }
}
