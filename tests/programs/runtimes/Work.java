import java.util.stream.IntStream;

/** Runs hot code on several threads, with garbage and the faults that the JVM handles itself. */
public class Work {
    static int length(String text) {
        try {
            return text.length();
        } catch (NullPointerException expected) {
            return -1;
        }
    }

    static int overflow() {
        return overflow() + 1;
    }

    public static void main(String[] arguments) {
        try {
            overflow();
        } catch (StackOverflowError expected) {
            System.out.println("overflow");
        }
        int sum = IntStream.range(0, 1000000).parallel()
                      .map(i -> length(i % 10000 == 0 ? null : Integer.toString(i))).sum();
        System.gc();
        System.out.println("done " + sum);
    }
}
