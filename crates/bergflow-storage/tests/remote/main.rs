//! Object stores, played by a scripted server on loopback.
#![cfg(test)]

mod listing;
mod requests;
mod server;
mod settings;
