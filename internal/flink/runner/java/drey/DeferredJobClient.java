package drey;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import org.apache.flink.api.common.JobID;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.runtime.jobmaster.JobResult;
import org.apache.flink.runtime.operators.coordination.CoordinationRequestGateway;
import org.apache.flink.util.function.FunctionUtils;

/** The JobClient that main() gets before its job has passed the gate. Requests are sent once it has. */
final class DeferredJobClient implements InvocationHandler {
    private final JobID jobId;
    private final ClassLoader loader;
    private final CompletableFuture<DispatcherClient> submission = new CompletableFuture<>();
    private volatile boolean hasRequest;

    DeferredJobClient(JobID jobId, ClassLoader loader) {
        this.jobId = jobId;
        this.loader = loader;
    }

    JobClient createProxy() {
        return (JobClient) Proxy.newProxyInstance(
                JobClient.class.getClassLoader(), new Class<?>[] {JobClient.class, CoordinationRequestGateway.class}, this);
    }

    boolean hasRequest() {
        return hasRequest;
    }

    /** Blocks until the job has passed its gate, and throws if it never will. */
    void waitForSubmission() throws ExecutionException, InterruptedException {
        hasRequest = true;
        submission.get();
    }

    void connect(DispatcherClient dispatcher) {
        submission.complete(dispatcher);
    }

    void fail(Throwable cause) {
        submission.completeExceptionally(cause);
    }

    @Override
    public Object invoke(Object proxy, Method method, Object[] args) throws ReflectiveOperationException {
        if (method.getDeclaringClass() == Object.class) {
            return method.getName().equals("equals") ? proxy == args[0] : method.invoke(jobId, args);
        }
        if (method.getName().equals("getJobID")) {
            return jobId;
        }
        if (method.getReturnType() == void.class) {
            return null; // A heartbeat, which the runner's jobs do not require.
        }
        hasRequest = true;
        if (method.getName().equals("getJobExecutionResult")) {
            return submission.thenApplyAsync(FunctionUtils.uncheckedFunction(dispatcher ->
                    ((JobResult) dispatcher.callGateway("requestJobResult", jobId)).toJobExecutionResult(loader)), this::startThread);
        }
        return submission.thenCompose(FunctionUtils.uncheckedFunction(dispatcher ->
                (CompletableFuture<?>) method.invoke(dispatcher.createJobClient(jobId, loader), args)));
    }

    private void startThread(Runnable task) {
        Thread thread = new Thread(task, "drey-result-" + jobId);
        thread.setDaemon(true);
        thread.start();
    }
}
