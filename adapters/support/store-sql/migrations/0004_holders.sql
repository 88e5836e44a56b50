-- Who has the lease. A turn that has been handed over has a lease that has run out, and no holder.
ALTER TABLE tasks ADD COLUMN holder uuid;
