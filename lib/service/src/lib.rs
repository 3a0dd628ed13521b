//! Configuration, logs, metrics, health and shutdown.
