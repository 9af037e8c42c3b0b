import java.util.Random;

/** Prints the best seconds of Naive.predict and of Model.predict, each over the same rows through one Row. */
public final class ScoringRace {
    public static void main(String[] arguments) {
        double[] values = new Random(0).doubles(10L * Integer.parseInt(arguments[0])).toArray();
        Model.Row row = new Model.Row();
        double naive = Double.MAX_VALUE;
        double generated = Double.MAX_VALUE;
        for (int round = 0; round < 30; round++) {
            long start = System.nanoTime();
            int expected = sumNaive(values, row);
            long middle = System.nanoTime();
            if (sumGenerated(values, row) != expected) {
                throw new AssertionError("the two disagree");
            }
            generated = Math.min(generated, (System.nanoTime() - middle) / 1e9);
            naive = Math.min(naive, (middle - start) / 1e9);
        }
        System.out.println(naive + " " + generated);
    }

    private static int sumNaive(double[] values, Model.Row row) {
        int sum = 0;
        for (int at = 0; at < values.length; at += 10) {
            sum += Naive.predict(fill(row, values, at));
        }
        return sum;
    }

    private static int sumGenerated(double[] values, Model.Row row) {
        int sum = 0;
        for (int at = 0; at < values.length; at += 10) {
            sum += Model.predict(fill(row, values, at));
        }
        return sum;
    }

    private static Model.Row fill(Model.Row row, double[] values, int at) {
        row.x0 = values[at];
        row.x1 = values[at + 1];
        row.x2 = values[at + 2];
        row.x3 = values[at + 3];
        row.x4 = values[at + 4];
        row.x5 = values[at + 5];
        row.x6 = values[at + 6];
        row.x7 = values[at + 7];
        row.x8 = values[at + 8];
        row.x9 = values[at + 9];
        return row;
    }
}
