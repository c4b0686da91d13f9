package drey;

/** Loads a class of Java 5 before a retransformation, without linking it, and afterwards its subclass and a class that exists only for Java 9 and later. */
public class ArchiveProbe {
    public static void main(String[] args) throws Exception {
        Class.forName("org.apache.commons.math3.stat.descriptive.AbstractUnivariateStatistic", false, ClassLoader.getSystemClassLoader());
        StateAgent.instrumentation.retransformClasses(java.util.BitSet.class);
        System.out.println("median " + new org.apache.commons.math3.stat.descriptive.rank.Percentile().evaluate(new double[] {1, 2, 3}));
        Class.forName("org.apache.logging.log4j.util.internal.DefaultObjectInputFilter");
        Class.forName("org.apache.flink.util.Preconditions");
    }
}
