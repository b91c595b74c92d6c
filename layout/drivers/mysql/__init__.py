"""The adapters for the drivers of MySQL and MariaDB."""
