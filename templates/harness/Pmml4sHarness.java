import org.pmml4s.model.Model;

/** The argument is the number of jobs. */
public final class Pmml4sHarness {
    public static void main(String[] arguments) throws Exception {
        PmmlHarness.run(Integer.parseInt(arguments[0]), document -> {
            Model model = Model.fromFile(document);
            return row -> model.predict(row);
        });
    }
}
