"""Run and sweep circuits of ordinary Brian2 objects in one compiled loop."""
