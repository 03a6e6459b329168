// A minimal pass on imapflow, mailparser and nodemailer: fetch, run the agent, reply, mark seen.
// It checks no lock and keeps no journal.
const { spawnSync } = require("node:child_process");
const { ImapFlow } = require("imapflow");
const { simpleParser } = require("mailparser");
const nodemailer = require("nodemailer");

const env = process.env;
const auth = { user: env.MAIL_ADDRESS, pass: env.MAIL_PASSWORD };

async function main() {
  const imap = new ImapFlow({ host: env.IMAP_HOST, port: +env.IMAP_PORT, secure: true, auth, logger: false });
  await imap.connect();
  await imap.mailboxOpen("INBOX");
  for (const uid of await imap.search({ seen: false }, { uid: true })) {
    const mail = await simpleParser((await imap.fetchOne(uid, { source: true }, { uid: true })).source);
    const run = spawnSync(env.CLAUDE_BIN, ["-p"], { input: JSON.stringify(mail.text) + "\n" });
    const smtp = nodemailer.createTransport({ host: env.SMTP_HOST, port: +env.SMTP_PORT, secure: true, auth });
    await smtp.sendMail({
      from: env.MAIL_ADDRESS,
      to: mail.from.text,
      subject: `Re: ${mail.subject}`,
      inReplyTo: mail.messageId,
      text: JSON.parse(run.stdout).result,
    });
    await imap.messageFlagsAdd(uid, ["\\Seen"], { uid: true });
  }
  await imap.logout();
}

main();
