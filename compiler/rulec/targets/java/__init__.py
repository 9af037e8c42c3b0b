"""The Java target: one class with no dependency, for Java 8 and later."""
