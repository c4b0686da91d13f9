public class Tag extends org.apache.flink.table.functions.ScalarFunction {
    public String eval(Integer value) {
        return "id-" + value;
    }
}
