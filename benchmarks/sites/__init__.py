"""Benchmarks on tables of many sites, against mixed models and other peers."""
