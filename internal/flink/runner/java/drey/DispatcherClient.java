package drey;

import java.lang.reflect.Constructor;
import java.lang.reflect.Proxy;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collection;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeoutException;
import org.apache.flink.api.common.JobID;
import org.apache.flink.client.deployment.application.EmbeddedJobClient;
import org.apache.flink.core.execution.PipelineExecutorServiceLoader;
import org.apache.flink.runtime.clusterframework.ApplicationStatus;
import org.apache.flink.util.concurrent.ScheduledExecutor;
import org.apache.flink.util.concurrent.ScheduledExecutorServiceAdapter;

/** The dispatcher of the JobManager that main() runs in. */
final class DispatcherClient {
    private final PipelineExecutorServiceLoader executors;
    private final Object gateway;

    DispatcherClient(PipelineExecutorServiceLoader executors) throws IllegalAccessException {
        this.executors = executors;
        this.gateway = Reflect.getField(executors, "dispatcherGateway");
    }

    /** From 2.3 on, Flink ties the lifecycle of an application's jobs and cluster to main(). */
    private boolean isLifecycleTiedToMain() {
        return Reflect.findMethod(gateway, "recoverJob", 2) != null;
    }

    /** Starts a recovered job, on a Flink that suspends it until main() submits it again. */
    @SuppressWarnings("unchecked")
    void resumeJob(JobID jobId) throws Exception {
        if (isLifecycleTiedToMain()) {
            callGateway("recoverJob", jobId);
            ((Collection<JobID>) Reflect.getField(executors, "applicationJobIds")).add(jobId);
        }
    }

    /** Shuts down the cluster, on a Flink where a failure of main() would make YARN start another JobManager. */
    void shutDownCluster() throws Exception {
        if (!isLifecycleTiedToMain()) {
            Reflect.callMethod(gateway, "shutDownCluster", ApplicationStatus.FAILED);
            Thread.sleep(Long.MAX_VALUE); // The shutdown interrupts it.
        }
    }

    /** The client of an application's job. That of a session's submit supports no request. */
    Object createJobClient(JobID jobId, ClassLoader loader) throws ReflectiveOperationException {
        Constructor<?> constructor = EmbeddedJobClient.class.getConstructors()[0];
        // Only getJobExecutionResult() schedules anything, and DeferredJobClient implements that itself.
        ScheduledExecutor unused = new ScheduledExecutorServiceAdapter(Executors.newScheduledThreadPool(0));
        return constructor.newInstance(jobId, gateway, unused, createTimeout(constructor.getParameterTypes()[3]), loader);
    }

    /** Flink 2 takes a Duration where Flink 1 took its own Time. */
    private static Object createTimeout(Class<?> type) throws ReflectiveOperationException {
        return type == Duration.class ? Duration.ofDays(1) : type.getMethod("days", long.class).invoke(null, 1L);
    }

    /** Returns null if the job takes no checkpoints, or has no execution graph at present. Flink has no API for this. */
    Object findCheckpointCoordinator(JobID jobId) throws ReflectiveOperationException {
        Map<?, ?> runners = (Map<?, ?>) Reflect.getNestedField(getEndpoint(gateway), "jobManagerRunnerRegistry", "delegate", "jobManagerRunners");
        Object runner = runners.get(jobId);
        CompletableFuture<?> jobMaster = runner == null ? null : (CompletableFuture<?>) Reflect.callMethod(runner, "getJobMasterGateway");
        if (jobMaster == null || !jobMaster.isDone() || jobMaster.isCompletedExceptionally()) {
            return null;
        }
        Object scheduler = Reflect.getNestedField(getEndpoint(jobMaster.join()), "schedulerNG");
        Object adaptiveState = Reflect.getNestedField(scheduler, "state");
        return Reflect.getNestedField(adaptiveState == null ? scheduler : adaptiveState, "executionGraph", "checkpointCoordinator");
    }

    /** Returns the object behind an RPC gateway of this process, or null once it has stopped. */
    private static Object getEndpoint(Object rpcGateway) throws ReflectiveOperationException {
        Object actorRef = Reflect.getField(Proxy.getInvocationHandler(rpcGateway), "rpcEndpoint");
        return Reflect.getNestedField(Reflect.callMethod(actorRef, "underlying"), "_actor", "rpcEndpoint");
    }

    /** Calls a method of the dispatcher's gateway, and retries on a timeout. */
    Object callGateway(String methodName, Object... args) throws Exception {
        Object[] argsWithTimeout = Arrays.copyOf(args, args.length + 1);
        argsWithTimeout[args.length] = createTimeout(Reflect.findMethod(gateway, methodName, argsWithTimeout.length).getParameterTypes()[args.length]);
        while (true) {
            try {
                return ((Future<?>) Reflect.callMethod(gateway, methodName, argsWithTimeout)).get();
            } catch (ExecutionException e) {
                if (!(e.getCause() instanceof TimeoutException)) {
                    throw e;
                }
            }
        }
    }
}
