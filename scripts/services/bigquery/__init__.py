"""Stand-ins for BigQuery on loopback.

A `Gateway` speaks the REST and gRPC protocols, logs each call and injects faults. Behind it is
either a `Fake`, which holds tables in memory and is strict about the API's contracts, or `Remote`,
which forwards to the `local-bigquery` emulator.
"""
