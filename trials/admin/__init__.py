"""The admin site. Its forms call services: the stock save and delete are never used."""

from trials.admin.base import BenchAdminSite
from trials.admin.corpora import CorpusAdmin
from trials.admin.histories import HistoryAdmin
from trials.admin.people import PersonAdmin, TokenAdmin
from trials.admin.records import EventAdmin, ExposureAdmin, JobAdmin, SubmissionAdmin
from trials.admin.runs import EndpointAdmin, SuiteAdmin
from trials.models import ApiToken, Corpus, Endpoint, Event, Exposure, History, Job, RecallSuite, Submission, User

site = BenchAdminSite()
site.register(Corpus, CorpusAdmin)
site.register(History, HistoryAdmin)
site.register(Submission, SubmissionAdmin)
site.register(RecallSuite, SuiteAdmin)
site.register(Endpoint, EndpointAdmin)
site.register(User, PersonAdmin)
site.register(ApiToken, TokenAdmin)
site.register(Exposure, ExposureAdmin)
site.register(Event, EventAdmin)
site.register(Job, JobAdmin)
