"""Estimators that are built around another one."""
