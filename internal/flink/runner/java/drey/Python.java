package drey;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.reflect.Field;
import java.net.InetAddress;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.flink.configuration.ConfigOptions;
import org.apache.flink.configuration.ReadableConfig;
import org.apache.flink.runtime.util.EnvironmentInformation;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * The main class of a PyFlink job. Its arguments are the source of driver.py, the Python version of the job's wheels, the script
 * and the script's arguments. Unlike Flink's PythonDriver, it has a gateway that requires a token, and keeps the arguments off
 * the command line.
 */
public final class Python {
    private static final String FAILURE_MARKER = "drey-failure: ";
    private static final int MAX_FAILURE_LENGTH = 1 << 20;

    private Python() {}

    public static void main(String[] args) throws Exception {
        String token = UUID.randomUUID().toString();
        Object gateway = startGateway(token);
        Process process = null;
        try {
            process = startInterpreter(args[0], Reflect.callMethod(gateway, "getListeningPort").toString());
            ObjectNode request = LaunchRequest.JSON.createObjectNode()
                    .put("token", token).put("flinkVersion", EnvironmentInformation.getVersion()).put("wheelVersion", args[1]);
            Arrays.stream(args).skip(2).forEach(request.putArray("arguments")::add);
            // The stream stays open, and the interpreter exits when it closes.
            process.getOutputStream().write((request + "\n").getBytes(StandardCharsets.UTF_8));
            process.getOutputStream().flush();
            waitForExit(process);
        } finally {
            if (process != null) {
                process.destroyForcibly();
            }
            Reflect.callMethod(gateway, "shutdown");
        }
    }

    /** The gateway's threads inherit the class loader of main(), and with it the PlanRecorder. */
    private static Object startGateway(String token) throws ReflectiveOperationException {
        Object builder = Class.forName("org.apache.flink.api.python.shaded.py4j.GatewayServer$GatewayServerBuilder").getConstructor().newInstance();
        Reflect.callMethod(builder, "entryPoint", new ConcurrentHashMap<String, Object>());
        Reflect.callMethod(builder, "javaPort", 0);
        Reflect.callMethod(builder, "authToken", token);
        Reflect.callMethod(builder, "callbackClient", 0, InetAddress.getLoopbackAddress(), token); // PyFlink sets the port.
        Object gateway = Reflect.callMethod(builder, "build");
        Reflect.callMethod(gateway, "start", true);
        // Without it, CREATE FUNCTION ... LANGUAGE PYTHON would start Flink's own gateway.
        Field current = Class.forName("org.apache.flink.client.python.PythonEnvUtils").getDeclaredField("gatewayServer");
        current.setAccessible(true);
        current.set(null, gateway);
        return gateway;
    }

    private static Process startInterpreter(String driver, String gatewayPort) {
        ReadableConfig config = StreamExecutionEnvironment.getExecutionEnvironment().getConfiguration();
        String interpreter = config.get(ConfigOptions.key("python.executable").stringType().noDefaultValue());
        String searchPath = config.get(ConfigOptions.key("python.pythonpath").stringType().noDefaultValue());
        ProcessBuilder builder = new ProcessBuilder(interpreter, "-u", "-c", driver).redirectErrorStream(true);
        builder.environment().put("PYFLINK_GATEWAY_PORT", gatewayPort);
        builder.environment().merge("PYTHONPATH", searchPath, (inherited, own) -> own + ":" + inherited);
        try {
            return builder.start();
        } catch (IOException e) {
            throw new IllegalStateException(e.getMessage() + "; install it where the job runs, or name another under interpreter: in the job file");
        }
    }

    /** Another thread reads the output, since Program detects that main() waits by the state of its thread. */
    private static void waitForExit(Process process) throws InterruptedException {
        StringBuffer failure = new StringBuffer();
        Thread reader = new Thread(() -> copyOutput(process, failure), "drey-python-output");
        reader.start();
        int status = process.waitFor();
        reader.join(1000); // A child of the script may keep the pipe open.
        if (status != 0) {
            throw new IllegalStateException(failure.indexOf(FAILURE_MARKER) == 0
                    ? failure.substring(FAILURE_MARKER.length()) : "the script exited with status " + status + " after printing: " + failure);
        }
    }

    /** Leaves in failure the output from FAILURE_MARKER on, or else its last line. */
    private static void copyOutput(Process process, StringBuffer failure) {
        new BufferedReader(new InputStreamReader(process.getInputStream(), StandardCharsets.UTF_8)).lines().forEach(line -> {
            System.out.println(line);
            if (failure.indexOf(FAILURE_MARKER) != 0) {
                failure.setLength(0);
            }
            if (failure.length() < MAX_FAILURE_LENGTH) {
                failure.append(line).append('\n');
            }
        });
    }
}
