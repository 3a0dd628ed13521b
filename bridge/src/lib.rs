//! MQTT to a sink.
