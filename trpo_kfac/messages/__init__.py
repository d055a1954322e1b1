"""What the user is told: errors and notes, with other libraries' noise kept out."""
