"""Pictures, reports and the dashboard."""
