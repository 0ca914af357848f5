"""The saved format of a model, and the steps from each older one."""
