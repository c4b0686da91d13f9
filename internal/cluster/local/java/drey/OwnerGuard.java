package drey;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Map;
import java.util.Optional;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.io.network.netty.InboundChannelHandlerFactory;
import org.apache.flink.shaded.netty4.io.netty.channel.ChannelFutureListener;
import org.apache.flink.shaded.netty4.io.netty.channel.ChannelHandler;
import org.apache.flink.shaded.netty4.io.netty.channel.ChannelHandlerContext;
import org.apache.flink.shaded.netty4.io.netty.channel.ChannelInboundHandlerAdapter;
import org.apache.flink.shaded.netty4.io.netty.handler.codec.http.DefaultFullHttpResponse;
import org.apache.flink.shaded.netty4.io.netty.handler.codec.http.HttpResponse;
import org.apache.flink.shaded.netty4.io.netty.handler.codec.http.HttpResponseStatus;
import org.apache.flink.shaded.netty4.io.netty.handler.codec.http.HttpServerCodec;
import org.apache.flink.shaded.netty4.io.netty.handler.codec.http.HttpVersion;
import org.apache.flink.shaded.netty4.io.netty.handler.codec.http.LastHttpContent;
import org.apache.flink.shaded.netty4.io.netty.util.ReferenceCountUtil;

/**
 * Limits a REST port on IPv4 loopback to the user that the JobManager runs as, and root. The kernel reports the owner of
 * the client's socket, so a browser or a script needs no credentials.
 */
public final class OwnerGuard implements InboundChannelHandlerFactory {
    private static final HttpResponseStatus FORBIDDEN =
            new HttpResponseStatus(403, "Forbidden: a local cluster serves only the user who started it");
    private static final Path[] SOCKET_TABLES = {Paths.get("/proc/net/tcp"), Paths.get("/proc/net/tcp6")};
    /** A table may skip an entry while other sockets open and close. */
    private static final int LOOKUP_ATTEMPTS = 3;

    @Override
    public int priority() {
        return Integer.MAX_VALUE;
    }

    @Override
    public Optional<ChannelHandler> createHandler(Configuration config, Map<String, String> responseHeaders) {
        // Flink puts this handler behind the one that stores uploads, so it adds the check ahead of that.
        return Optional.of(new ChannelInboundHandlerAdapter() {
            @Override
            public void handlerAdded(ChannelHandlerContext context) {
                context.pipeline().addAfter(context.pipeline().context(HttpServerCodec.class).name(), null, new Handler());
            }
        });
    }

    /** Checks a connection once, at its first request. */
    private static final class Handler extends ChannelInboundHandlerAdapter {
        private Boolean isAllowed;

        @Override
        public void channelRead(ChannelHandlerContext context, Object message) throws IOException {
            if (isAllowed == null) {
                isAllowed = isOwner((InetSocketAddress) context.channel().remoteAddress(), (InetSocketAddress) context.channel().localAddress());
            }
            if (isAllowed) {
                context.fireChannelRead(message);
                return;
            }
            ReferenceCountUtil.release(message);
            if (message instanceof LastHttpContent) {
                HttpResponse response = new DefaultFullHttpResponse(HttpVersion.HTTP_1_1, FORBIDDEN);
                response.headers().set("Content-Length", 0).set("Connection", "close");
                context.writeAndFlush(response).addListener(ChannelFutureListener.CLOSE);
            }
        }
    }

    private static boolean isOwner(InetSocketAddress client, InetSocketAddress server) throws IOException {
        if (!Files.exists(SOCKET_TABLES[0])) {
            return isOwnerByLsof(client, server);
        }
        for (int attempt = 0; attempt < LOOKUP_ATTEMPTS; attempt++) {
            for (Path table : SOCKET_TABLES) {
                String uid = Files.exists(table) ? findUid(table, formatForTable(client), formatForTable(server)) : null;
                if (uid != null) {
                    return uid.equals("0") || uid.equals(Integer.toUnsignedString((int) Files.getAttribute(Paths.get("/proc/self"), "unix:uid")));
                }
            }
        }
        return false;
    }

    /** Returns null if the table has no such socket. An IPv4-mapped IPv6 address ends in the IPv4 one. */
    private static String findUid(Path table, String localAddress, String remoteAddress) throws IOException {
        try (BufferedReader lines = Files.newBufferedReader(table)) {
            for (String line; (line = lines.readLine()) != null; ) {
                if (!line.contains(localAddress)) {
                    continue;
                }
                String[] fields = line.trim().split(" +");
                // A socket that its process has closed has no inode, and shows as root's.
                if (isAddress(fields[1], localAddress) && isAddress(fields[2], remoteAddress) && !fields[9].equals("0")) {
                    return fields[7];
                }
            }
        }
        return null;
    }

    private static boolean isAddress(String field, String address) {
        return field.equals(address) || field.equals("0000000000000000" + formatWord(new byte[] {0, 0, -1, -1}) + address);
    }

    private static String formatForTable(InetSocketAddress address) {
        return formatWord(address.getAddress().getAddress()) + String.format(":%04X", address.getPort());
    }

    private static String formatWord(byte[] bytes) {
        return String.format("%08X", ByteBuffer.wrap(bytes).order(ByteOrder.nativeOrder()).getInt());
    }

    /** macOS has no /proc. */
    static boolean isOwnerByLsof(InetSocketAddress client, InetSocketAddress server) throws IOException {
        String expected = "n" + formatForLsof(client) + "->" + formatForLsof(server);
        String program = Files.exists(Paths.get("/usr/sbin/lsof")) ? "/usr/sbin/lsof" : "lsof";
        Process lsof = new ProcessBuilder(program, "-nPw", "-Fn", "-a", "-u", System.getProperty("user.name"), "-iTCP:" + client.getPort())
                .redirectErrorStream(true).start();
        try (BufferedReader lines = new BufferedReader(new InputStreamReader(lsof.getInputStream(), StandardCharsets.UTF_8))) {
            return lines.lines().anyMatch(expected::equals);
        }
    }

    private static String formatForLsof(InetSocketAddress address) {
        return address.getAddress().getHostAddress() + ":" + address.getPort();
    }
}
