package drey;

import java.util.concurrent.Executor;
import org.apache.flink.api.common.JobID;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.HighAvailabilityOptions;
import org.apache.flink.runtime.highavailability.HighAvailabilityServices;
import org.apache.flink.runtime.highavailability.HighAvailabilityServicesFactory;
import org.apache.flink.runtime.highavailability.HighAvailabilityServicesUtils;
import org.apache.flink.util.FatalExitExceptionHandler;
import org.slf4j.LoggerFactory;

/**
 * Wraps the user's high availability services, so that a new JobManager checks the journal before it recovers a run.
 * Flink alone would restart a run that has a successor, and rewind one whose stop has committed a savepoint.
 */
public final class HighAvailability implements HighAvailabilityServicesFactory {
    static final String TYPE_KEY = "drey.high-availability.type";

    @Override
    public HighAvailabilityServices createHAServices(Configuration config, Executor executor) throws Exception {
        Configuration userConfig = new Configuration(config);
        userConfig.set(HighAvailabilityOptions.HA_MODE, config.getString(TYPE_KEY, ""));
        HighAvailabilityServices services = HighAvailabilityServicesUtils.createAvailableOrEmbeddedServices(userConfig, executor,
                fatal -> FatalExitExceptionHandler.INSTANCE.uncaughtException(Thread.currentThread(), fatal));
        // Flink 2 stores execution plans where Flink 1 stored job graphs.
        return Reflect.createProxy(HighAvailabilityServices.class, (self, method, args) -> {
            Object result = method.invoke(services, args);
            return method.getName().matches("get(JobGraph|ExecutionPlan)Store") ? wrapJobStore(method.getReturnType(), result, config) : result;
        });
    }

    private static Object wrapJobStore(Class<?> type, Object store, Configuration config) {
        return Reflect.createProxy(type, (self, method, args) -> {
            if (!method.getName().matches("recover(JobGraph|ExecutionPlan)")) {
                return method.invoke(store, args);
            }
            SubmissionMarker marker = SubmissionMarker.of(config, ((JobID) args[0]).toHexString());
            // A job without a marker was not submitted by drey.
            if (marker.exists() && !new Gate(marker.read()).isRecoveryAllowed()) {
                LoggerFactory.getLogger(HighAvailability.class).info("drey: job {} is not recovered, since it is stopping or has terminated", args[0]);
                return null;
            }
            Object job = method.invoke(store, args);
            marker.setRecovered(job != null);
            return job;
        });
    }
}
