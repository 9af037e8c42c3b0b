import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntSupplier;
import java.util.function.IntUnaryOperator;

/** Times one way of scoring the rows of a CSV file. Prints its best rows a CPU second, and the positives it found. */
public class ExactSpeed {
    private static final long NANOSECONDS = 5_000_000_000L; // long enough for the JIT to finish

    public static void main(String[] arguments) throws Exception {
        List<String> lines = Files.readAllLines(Paths.get(arguments[0]));
        double[][] rows = lines.stream().skip(1)
                .map(line -> Arrays.stream(line.split(",")).mapToDouble(Double::parseDouble).toArray())
                .toArray(double[][]::new);
        String[] names = lines.get(0).split(",");
        IntSupplier run = arguments[1].equals("batch") ? batch(names, rows) : eachRow(arguments[1], names, rows);
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        long best = Long.MAX_VALUE;
        int positives = 0;
        for (long end = System.nanoTime() + NANOSECONDS; System.nanoTime() < end; ) {
            long start = clock.getCurrentThreadCpuTime();
            positives = run.getAsInt();
            best = Math.min(best, clock.getCurrentThreadCpuTime() - start);
        }
        System.out.println(rows.length * 1e9 / best + " " + positives);
    }

    private static IntSupplier batch(String[] names, double[][] rows) {
        Map<String, double[]> columns = new HashMap<>();
        for (int column = 0; column < names.length; column++) {
            int place = column;
            columns.put(names[place], Arrays.stream(rows).mapToDouble(row -> row[place]).toArray());
        }
        return () -> Arrays.stream(Model.predictBatch(columns)).sum();
    }

    private static IntSupplier eachRow(String path, String[] names, double[][] rows) {
        IntUnaryOperator predict = scorer(path, names, rows);
        return () -> {
            int positives = 0;
            for (int i = 0; i < rows.length; i++) {
                positives += predict.applyAsInt(i);
            }
            return positives;
        };
    }

    private static IntUnaryOperator scorer(String path, String[] names, double[][] rows) {
        if (path.equals("peer")) {
            return i -> Peer.score(rows[i])[1] > 0.5 ? 1 : 0;
        }
        if (path.equals("row")) { // filling the Row is part of the time
            Model.Row row = new Model.Row();
            return i -> {
                Columns.fill(row, rows[i]);
                return Model.predict(row);
            };
        }
        List<Map<String, Double>> maps = new ArrayList<>();
        for (double[] values : rows) {
            Map<String, Double> map = new HashMap<>();
            for (int column = 0; column < names.length; column++) {
                map.put(names[column], values[column]);
            }
            maps.add(map);
        }
        return i -> Model.predict(maps.get(i));
    }
}
