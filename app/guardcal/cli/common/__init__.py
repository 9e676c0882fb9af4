"""What commands share: flags, calls to the service, and printing."""
