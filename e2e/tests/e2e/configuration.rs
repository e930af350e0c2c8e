//! A site's Configuration file.
