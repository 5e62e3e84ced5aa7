/** Calls plugin.c's enter(), which the build renames, often enough for the JIT to compile it. */
public class Jni {
    private static native void enter();

    public static void main(String[] arguments) {
        System.load(arguments[0]);
        for (int i = 0; i < 10_000; i++) {
            enter();
        }
    }
}
