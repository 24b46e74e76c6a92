"""What `import polyarm` gives that stands on every layer: fits, audits, reports and exports."""
