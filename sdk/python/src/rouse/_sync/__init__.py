"""The client for threads. Apart from _runtime, it is generated from the package _async."""
