*(.data)
