package drey;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.URL;
import java.net.URLClassLoader;
import java.net.URLConnection;
import java.net.URLStreamHandler;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Enumeration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.streaming.api.graph.StreamGraph;

/**
 * The class loader of a program's main(). It substitutes RecordingPlanner for the Table planner, whose plans Flink
 * otherwise discards before execute(), in SQL scripts and in jars alike.
 */
final class PlanRecorder extends URLClassLoader {
    private static final String FACTORY_SERVICES = "META-INF/services/org.apache.flink.table.factories.Factory";
    private static final String PLANNER_FACTORY = "org\\.apache\\.flink\\.table\\.planner\\.\\w+\\.De\\w+PlannerFactory";
    /** A name, since a cluster without the Table API could not load the class. */
    private static final String RECORDING_FACTORY = "drey.RecordingPlanner";

    /** The result of one call of the planner. */
    static final class Translation {
        Object planner;
        Object execGraph;
        /** Transformations with a lower id are the program's own. */
        int firstTransformationId;
    }

    final List<Translation> translations = new CopyOnWriteArrayList<>();
    /** The aggregates of the described job, by operator id. */
    final Map<String, AccumulatorLayout> layouts = new HashMap<>();

    PlanRecorder(URLClassLoader userLoader) {
        super(new URL[0], userLoader);
    }

    /** Returns the recorder of the main() that is running. */
    static PlanRecorder getCurrent() {
        ClassLoader loader = Thread.currentThread().getContextClassLoader();
        while (!(loader instanceof PlanRecorder)) {
            loader = loader.getParent();
        }
        return (PlanRecorder) loader;
    }

    /** Loads no class of the Table API for a job that does not use it. */
    JsonNode describePlan(StreamGraph graph, LaunchRequest request) throws Exception {
        return translations.isEmpty() ? LaunchRequest.JSON.createArrayNode() : new PlanDescription(this, graph, request).getNodes();
    }

    @Override
    protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
        return name.equals(RECORDING_FACTORY) ? Class.forName(name) : super.loadClass(name, resolve);
    }

    @Override
    public Enumeration<URL> getResources(String name) throws IOException {
        if (!name.equals(FACTORY_SERVICES)) {
            return super.getResources(name);
        }
        List<URL> serviceFiles = new ArrayList<>();
        for (URL original : Collections.list(super.getResources(name))) {
            try (Scanner content = new Scanner(original.openStream(), "UTF-8").useDelimiter("\\A")) {
                serviceFiles.add(createUrl(content.hasNext() ? content.next().replaceAll(PLANNER_FACTORY, RECORDING_FACTORY) : ""));
            }
        }
        return Collections.enumeration(serviceFiles);
    }

    private static URL createUrl(String content) throws IOException {
        return new URL(null, "drey:" + FACTORY_SERVICES, new URLStreamHandler() {
            @Override
            protected URLConnection openConnection(URL url) {
                return new URLConnection(url) {
                    @Override
                    public void connect() {}

                    @Override
                    public InputStream getInputStream() {
                        return new ByteArrayInputStream(content.getBytes(StandardCharsets.UTF_8));
                    }
                };
            }
        });
    }

    @Override
    public URL[] getURLs() {
        return ((URLClassLoader) getParent()).getURLs();
    }

    @Override
    public void close() throws IOException {
        ((URLClassLoader) getParent()).close();
        super.close();
    }
}
