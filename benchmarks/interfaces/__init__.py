"""What users wait for, timed from outside a real `plangate serve`. It reads /proc, so it needs Linux."""
