ALTER TABLE contacts ADD COLUMN phone text UNIQUE, ALTER COLUMN email DROP NOT NULL;
ALTER TABLE contacts ADD CHECK (email IS NOT NULL OR phone IS NOT NULL);

ALTER TABLE blocks ADD COLUMN phone text, ALTER COLUMN email DROP NOT NULL;
ALTER TABLE blocks ADD CHECK (num_nonnulls(email, phone) = 1);
