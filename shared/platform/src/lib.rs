//! What every Tallyhold function needs: settings, secrets, logs, authorization and error replies.
