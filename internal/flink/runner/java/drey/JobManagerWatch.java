package drey;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.URI;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/**
 * Holds an idle connection to the current run's JobManager, so that a standby learns of its exit without polling. That is
 * only a reason to read the journal, and never evidence.
 */
final class JobManagerWatch extends Thread {
    private static final int CONNECT_TIMEOUT_MILLIS = 5_000;
    private static final int RETRY_DELAY_MILLIS = 5_000;
    /** Limits the connections to a server that closes each at once. */
    private static final int RECONNECT_DELAY_MILLIS = 5;

    private final Semaphore exits = new Semaphore(0);
    private volatile String url;
    private volatile boolean isStopped;

    JobManagerWatch(String url) {
        super("drey-standby");
        setDaemon(true);
        this.url = url;
    }

    /** With high availability, the journal records the address of each new JobManager. */
    void setUrl(String url) {
        this.url = url;
    }

    /** Reports whether the JobManager has stopped accepting connections, before or within timeoutMillis. */
    boolean awaitExit(long timeoutMillis) throws InterruptedException {
        return exits.tryAcquire(timeoutMillis, TimeUnit.MILLISECONDS);
    }

    /** The thread ends with its present connection. */
    void stopWatching() {
        isStopped = true;
    }

    @Override
    public void run() {
        try {
            for (boolean wasConnected = true; !isStopped; ) {
                boolean isConnected = holdConnection();
                if (wasConnected && !isConnected) {
                    exits.release();
                }
                wasConnected = isConnected;
                Thread.sleep(isConnected ? RECONNECT_DELAY_MILLIS : RETRY_DELAY_MILLIS);
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    /** Returns true once an established connection has closed, and false if there is none. */
    private boolean holdConnection() {
        Socket socket = new Socket();
        try (Socket closing = socket) {
            URI address = URI.create(url);
            // URI.getHost() rejects a name with an underscore.
            String authority = address.getAuthority();
            int separator = authority.lastIndexOf(':');
            socket.setKeepAlive(true);
            socket.connect(new InetSocketAddress(authority.substring(0, separator), Integer.parseInt(authority.substring(separator + 1))), CONNECT_TIMEOUT_MILLIS);
            socket.getInputStream().read();
            return true;
        } catch (IOException | RuntimeException e) {
            return socket.isConnected();
        }
    }
}
